// The default rules on seeded random curves. `./run bench rules` shows the scores that this prints.

#include <functional>
#include <iostream>
#include <numbers>
#include <random>

#include "server/watchdog/testing/rule_tester.h"

namespace outfeed::watchdog {
namespace {

class GeneratedCurvesTest : public ::testing::Test {
 protected:
  struct Run {
    std::string kind;
    Values losses;
    int64_t stride = 1;
  };

  double Between(double low, double high) {
    return std::uniform_real_distribution(low, high)(random_);
  }
  double LogBetween(double low, double high) {
    return std::exp(Between(std::log(low), std::log(high)));
  }
  double Normal() { return normal_(random_); }
  int Choice(int count) { return static_cast<int>(random_() % count); }

  // Its level at a share of the run, which never stops falling.
  std::function<double(double)> Shape(std::string& kind) {
    const double start = LogBetween(0.5, 12);
    const double floor = start * LogBetween(0.002, 0.6);
    const double pace = LogBetween(2, 12);
    const double power = Between(0.3, 0.8);
    const double knee = LogBetween(1e-3, 0.03);
    const auto towards_floor = [=](auto share_left) {
      return [=](double t) { return floor + (start - floor) * share_left(t); };
    };
    switch (Choice(6)) {
      case 0:
        kind = "exponential";
        return towards_floor([=](double t) { return std::exp(-pace * t); });
      case 1:
        kind = "power law";
        return towards_floor([=](double t) { return std::pow(1 + t / knee, -power); });
      case 2:
        kind = "stairs";
        return towards_floor([=](double t) {
          return std::pow(1 + t / knee, -0.2) * std::pow(0.4, std::floor(3 * t));
        });
      case 3:
        kind = "warm restarts";
        return towards_floor([=](double t) {
          const double heat = (1 + std::cos(std::numbers::pi * std::fmod(4 * t, 1))) / 2;
          return 0.8 * std::exp(-3 * pace * t) + 0.2 * heat * std::exp(-t);
        });
      case 4:
        kind = "orders of magnitude";
        return [=](double t) { return start * std::exp(-2 * pace * t); };
      default:
        kind = "through zero";
        return [=](double t) { return start * (1 - std::log1p(t / knee) / 2); };
    }
  }

  Run Healthy() {
    Run run = {.stride = std::array{1, 1, 10, 100}[Choice(4)]};
    const auto level = Shape(run.kind);
    const auto points = static_cast<int>(LogBetween(30, 5000));
    const int noise = Choice(5);
    const double size = LogBetween(0.002, 0.5);
    double drift = Normal();
    std::student_t_distribution heavy(4.0);
    std::gamma_distribution<double> samples(1 + Choice(8));
    run.losses = Curve(points, [&](int i) {
      const double mean = level(static_cast<double>(i) / points);
      drift = 0.9 * drift + 0.44 * Normal();
      if (mean <= 0 || run.kind == "through zero") return mean + size / 2 * Normal();
      if (noise == 0) return mean * std::exp(size * Normal());
      if (noise == 1) return mean * std::exp(size / 4 * heavy(random_));
      if (noise == 2) return mean * std::exp(size / 4 * (drift + Normal() / 2));
      if (noise == 3) return mean * samples(random_) / samples.alpha();
      return std::round(1e4 * mean * std::exp(size * Normal())) / 1e4;
    });
    absl::StrAppend(&run.kind, ", noise ", noise, " of ", size, ", ", points, " points");
    if (Choice(10) > 0) return run;
    run.kind = "a policy's loss";
    const double growth = Choice(2) * LogBetween(0.1, 10);
    run.losses =
        Curve(points, [&](int i) { return i < 5 ? 0 : 1e-3 * (growth * i / points + Normal()); });
    return run;
  }

  // Each fault lasts, or comes again at all five offsets, so that thinning leaves it there to see.
  Run Sick() {
    const int points = static_cast<int>(LogBetween(400, 5000));
    const int onset = static_cast<int>(points * Between(0.3, 0.7));
    const double start = LogBetween(0.5, 12);
    const double floor = start * Between(0.02, 0.3);
    const double height = start * LogBetween(0.9, 100);
    const int fault = Choice(6);
    // More noise could hide slow learning in so few points.
    const double noise = LogBetween(0.001, fault == 3 ? 0.01 : 0.03);
    Run run = {
        std::array{"jumps", "climbs", "spikes", "never learns", "drops to 0", "turns NaN"}[fault],
        {},
        10};
    run.losses = Curve(points, [&](int i) {
      const double well = floor + (start - floor) * std::pow(1 + i / 20.0, -0.5);
      const double since = i - onset;
      const double ill =
          std::array{height,
                     well * std::pow(height / well, std::min(1.0, 5 * since / points)),
                     (i - onset) % 11 == 0 && since < 55 ? height : well,
                     start,
                     0.0,
                     kNan}[fault];
      return (i < onset && fault != 3 ? well : ill) * std::exp(noise * Normal());
    });
    return run;
  }

  // The first rule that it raises, or "".
  static std::string Verdict(const Run& run, size_t every = 1, size_t offset = 0,
                             double scale = 1) {
    RuleTester tester("*");
    tester.history.has_peers = false;
    for (size_t i = offset; i < run.losses.size(); i += every)
      AddPoint("loss", run.stride * i, scale * run.losses[i], tester.batch);
    return tester.Send().findings.empty()
               ? ""
               : absl::StrCat(tester.First().rule(), " at ", tester.First().step());
  }

  // Returns how many alert as logged and when thinned. Their scale must change nothing.
  std::array<int, 2> CountAlerts(int runs, Run (GeneratedCurvesTest::*draw)(), bool expected) {
    std::array<int, 2> alerts = {};
    for (int i = 0; i < runs; ++i) {
      const Run run = (this->*draw)();
      const std::array verdicts = {Verdict(run), Verdict(run, 5, i % 5)};
      EXPECT_EQ(Verdict(run, 1, 0, LogBetween(1e-9, 1e9)), verdicts[0]) << run.kind;
      for (const int thinned : {0, 1}) {
        alerts[thinned] += !verdicts[thinned].empty();
        if (verdicts[thinned].empty() == expected)
          absl::StrAppend(&wrong_, run.kind, thinned ? ", thinned: " : ": ", verdicts[thinned],
                          "\n");
      }
    }
    std::cout << "Generated " << (expected ? "sick" : "healthy")
              << " curves that alert: " << alerts[0] << " of " << runs << ", and " << alerts[1]
              << " when thinned\n";
    return alerts;
  }

  int CountOfHealthy(int runs) {
    return std::ranges::max(CountAlerts(runs, &GeneratedCurvesTest::Healthy, false));
  }
  int CountOfSick(int runs) {
    return std::ranges::min(CountAlerts(runs, &GeneratedCurvesTest::Sick, true));
  }

  std::string wrong_;
  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  std::normal_distribution<double> normal_;
};

TEST_F(GeneratedCurvesTest, FewerThanOneHealthyRunInTwoHundredAlerts) {
  EXPECT_LT(CountOfHealthy(2000), 2000 / 200) << wrong_;
}

TEST_F(GeneratedCurvesTest, EverySickRunAlerts) { EXPECT_EQ(CountOfSick(300), 300) << wrong_; }

}  // namespace
}  // namespace outfeed::watchdog

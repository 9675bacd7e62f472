// Fits a line by gradient descent, logs the training to Outfeed, and reads the result back.
//
//   ./run bazel run //examples/cpp:fit_line

#include <iostream>
#include <random>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "outfeed/client.h"
#include "outfeed/run.h"

namespace {

constexpr char kRun[] = "examples/fit-line";
constexpr int kSteps = 500;
constexpr int kBatchSize = 32;
constexpr float kLearningRate = 0.02F;

absl::Status Train() {
  absl::StatusOr<outfeed::Run> run =
      outfeed::Run::Open(kRun, {.config = {{"lr", kLearningRate}, {"batch_size", kBatchSize}}});
  if (!run.ok()) return run.status();
  std::mt19937 random(std::random_device{}());
  std::normal_distribution<float> normal;
  float slope = 0, intercept = 0;
  std::vector<float> errors(kBatchSize);

  for (int step = 0; step < kSteps && !run->should_stop(); ++step) {
    float loss = 0, slope_gradient = 0, intercept_gradient = 0;
    for (float& error : errors) {
      const float x = normal(random), y = 3 * x - 1 + 0.1F * normal(random);
      error = slope * x + intercept - y;
      loss += error * error / kBatchSize;
      slope_gradient += 2 * error * x / kBatchSize;
      intercept_gradient += 2 * error / kBatchSize;
    }
    slope -= kLearningRate * slope_gradient;
    intercept -= kLearningRate * intercept_gradient;

    run->Log({{"loss", loss}, {"slope", slope}, {"intercept", intercept}},
             {.step = step, .epoch = step / 100, .count = kBatchSize});
    run->LogTensor("errors", errors, {kBatchSize}, {.step = step, .epoch = step / 100});
  }
  return run->Close();
}

absl::Status Report() {
  const absl::StatusOr<outfeed::Client> client = outfeed::Client::Create();
  if (!client.ok()) return client.status();
  const auto reply = client->Average(kRun, {.last = 50});
  if (!reply.ok()) return reply.status();
  for (const outfeed::v1::Average& average : reply->averages()) {
    std::cout << average.name() << ": " << average.value() << '\n';
  }
  return absl::OkStatus();
}

}  // namespace

int main() {
  absl::Status status = Train();
  if (status.ok()) status = Report();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

// What in an operation's inputs explains its non-finite result.

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "server/watchdog/rules/diagnosis.h"
#include "server/watchdog/rules/wording.h"

namespace outfeed::watchdog {
namespace {

constexpr int kOperandsTold = 3;

double ElementsOf(const v1::Operand& operand) {
  double count = 1;
  for (const int64_t size : operand.shape()) count *= static_cast<double>(size);
  return count;
}

bool IsNumber(const v1::Operand& operand) { return operand.dtype() == v1::D_TYPE_UNSPECIFIED; }

bool HasInfinity(const v1::Operand& operand) {
  return operand.pos_inf_count() > 0 || operand.neg_inf_count() > 0;
}

bool IsZeroAtFault(const v1::Operand& operand) {
  return operand.has_at_fault() ? operand.at_fault() == 0 : operand.zero_count() > 0;
}

std::string_view BadValueOf(const v1::Operand& operand) {
  return operand.nan_count() > 0 ? "NaN" : operand.pos_inf_count() > 0 ? "Inf" : "-Inf";
}

std::string BadValuesOf(const v1::Operand& operand) {
  const uint64_t bad = operand.nan_count() + operand.pos_inf_count() + operand.neg_inf_count();
  return absl::StrCat(BadValueOf(operand), " in ", Grouped(static_cast<int64_t>(bad)), " of ",
                      Counted(ElementsOf(operand), "value"));
}

std::string Described(const v1::Operand& operand) {
  std::string text = absl::StrCat("Its input `", Shown(operand.name()), "` (",
                                  TypeName(operand.dtype()), ", ", ShapeText(operand.shape()), ")");
  const auto bad = operand.nan_count() + operand.pos_inf_count() + operand.neg_inf_count();
  if (ElementsOf(operand) == 0) {
    absl::StrAppend(&text, " is empty");
  } else if (static_cast<double>(bad) == ElementsOf(operand)) {
    absl::StrAppend(&text, " is all ", BadValueOf(operand));
  } else if (operand.min() == operand.max()) {
    absl::StrAppend(&text, ElementsOf(operand) > 1 && bad == 0 ? " is all " : " is ",
                    Brief(operand.min()));
  } else {
    absl::StrAppend(&text, " lies between ", Brief(operand.min()), " and ", Brief(operand.max()));
    if (operand.has_at_fault()) {
      absl::StrAppend(&text, ", and is ", Brief(operand.at_fault()), " at the first bad place");
    }
  }
  if (bad > 0 && static_cast<double>(bad) < ElementsOf(operand)) {
    absl::StrAppend(&text, ", with ", BadValuesOf(operand));
  }
  if (!operand.made_by().empty())
    absl::StrAppend(&text, "; it came from ", Shown(operand.made_by()));
  if (operand.has_made_at()) absl::StrAppend(&text, " at ", FileAndLine(operand.made_at()));
  return absl::StrCat(text, ".");
}

// Each check gives the kind, the summary and the fix, if the inputs show its cause.
class Examiner {
 public:
  explicit Examiner(const v1::Operation& operation)
      : operation_(operation), result_(operation.result()) {
    // In the backward pass, what the user wrote is the forward operation: "SqrtBackward0".
    const std::string_view node = operation.node();
    function_ = absl::AsciiStrToLower(node.substr(0, node.find("Backward")));
    if (node.empty()) function_ = absl::StripPrefix(operation.name(), "_");
    if (function_ == "tocopy" || function_ == "to_copy") function_ = "to";
    subject_ = absl::StrCat(node.empty() ? "" : "The gradient of ", "`", Shown(function_), "`");
    if (!operation.module().empty()) absl::StrAppend(&subject_, " in ", Shown(operation.module()));
    if (operation.phase() == v1::PHASE_UPDATE) absl::StrAppend(&subject_, " in the update");
  }

  Diagnosis Examine() const {
    for (const auto check : {&Examiner::Given, &Examiner::Masked, &Examiner::Empty,
                             &Examiner::OutOfDomain, &Examiner::AtZero, &Examiner::Overflow}) {
      if (std::optional<Diagnosis> found = (this->*check)()) return *std::move(found);
    }
    return {"operation",
            absl::StrCat(subject_, " made ", BadValueOf(result_),
                         " from finite inputs. What in them explains that is not known.")};
  }

 private:
  bool Is(std::initializer_list<std::string_view> functions) const {
    return std::ranges::count(functions, function_) > 0;
  }
  bool IsLogarithm() const { return Is({"log", "log2", "log10", "xlogy"}); }

  template <typename Predicate>
  const v1::Operand* Find(Predicate predicate) const {
    const auto found = std::ranges::find_if(operation_.operands(), predicate);
    return found == operation_.operands().end() ? nullptr : &*found;
  }

  std::optional<Diagnosis> Given() const {
    const v1::Operand* number =
        Find([](const auto& one) { return IsNumber(one) && one.nan_count() > 0; });
    if (number != nullptr) {
      return Diagnosis{"bad_number",
                       absl::StrCat(subject_, " was given a Python number that is NaN."),
                       {},
                       "Find where that number is worked out, and guard it there."};
    }
    if (!absl::StrContains(function_, "empty")) return std::nullopt;
    return Diagnosis{"uninitialized",
                     absl::StrCat("The memory from ", subject_, " holds ", BadValueOf(result_),
                                  ", and no operation of PyTorch's wrote that."),
                     {},
                     "Make it with `zeros`; or if a custom kernel fills it, check that kernel."};
  }

  std::optional<Diagnosis> Masked() const {
    if (const auto* masked = Find([](const auto& one) { return one.rows_all_neg_inf() > 0; });
        masked != nullptr && (absl::StrContains(function_, "max") || Is({"sub", "logsumexp"}) ||
                              absl::StrContains(function_, "attention"))) {
      return Diagnosis{"masked_row",
                       absl::StrCat(subject_, " got ", Counted(masked->rows_all_neg_inf(), "row"),
                                    " in which every value is -Inf: all of it is masked."),
                       {},
                       "Leave one position of each row unmasked, or mask with a large finite "
                       "number, or drop samples that are all padding."};
    }
    const v1::Operand* infinite = Find(HasInfinity);
    if (infinite == nullptr) return std::nullopt;
    if (IsNumber(*infinite) &&
        !Is({"masked_fill", "fill", "full", "full_like", "scalar_tensor", "index_fill"})) {
      return Diagnosis{
          "bad_number",
          absl::StrCat(subject_, " was given a Python number that is ", BadValueOf(*infinite), "."),
          {},
          "Find where that number is worked out, and guard it there."};
    }
    if (IsNumber(*infinite)) {
      return Diagnosis{"masked_value",
                       absl::StrCat("The ", BadValueOf(*infinite), " of a mask, from ", subject_,
                                    ", has reached an output or the loss."),
                       {},
                       "Keep masked positions out of it, or mask with a large finite number."};
    }
    return Diagnosis{
        "masked_value",
        absl::StrCat(subject_, " made NaN from the infinities of a mask, as 0 times -Inf does."),
        {},
        "Select the unmasked values first, or mask with a large finite number."};
  }

  std::optional<Diagnosis> Empty() const {
    if (operation_.ctc().too_short() > 0) return DiagnoseShortInputs(operation_.ctc());
    const auto* target = Find([](const auto& one) { return one.name() == "target"; });
    const auto* ignored = Find([](const auto& one) { return one.name() == "ignore_index"; });
    const auto* sum =
        Find([](const auto& one) { return absl::StartsWith(one.made_by(), "nll_loss"); });
    const bool is_all_ignored = target != nullptr && ignored != nullptr &&
                                target->min() == ignored->min() && target->max() == ignored->min();
    if (is_all_ignored ||
        (Is({"div"}) && sum != nullptr && sum->max() == 0 && result_.nan_count() > 0)) {
      return Diagnosis{
          "no_labels",
          "No label is left in the batch: all are ignored, so the mean loss is 0 divided by 0.",
          {},
          "Drop samples with no label, as after truncation, or skip such batches."};
    }
    const auto* values = Find([](const auto& one) { return !IsNumber(one); });
    if (values == nullptr || !operation_.node().empty()) return std::nullopt;
    if (ElementsOf(*values) == 0) {
      return Diagnosis{
          "empty_mean",
          absl::StrCat(subject_, " was taken over no values."),
          {},
          "Skip this term when nothing is selected, or divide its sum by a count of at least 1."};
    }
    if (!Is({"std", "var", "std_mean", "var_mean"}) || ElementsOf(*values) != ElementsOf(result_)) {
      return std::nullopt;
    }
    return Diagnosis{"empty_mean",
                     absl::StrCat(subject_, " was taken over a single value."),
                     {},
                     "Drop batches of one sample, or pass `correction=0`."};
  }

  std::optional<Diagnosis> OutOfDomain() const {
    const bool is_bounded = Is({"acos", "asin", "atanh", "acosh", "erfinv", "logit", "log1p"});
    if (is_bounded) {
      return Diagnosis{"out_of_domain",
                       absl::StrCat(subject_, " got a value at or past the end of its domain."),
                       {},
                       "Clamp its input to a little inside the domain."};
    }
    const bool needs_positive = IsLogarithm() || Is({"sqrt", "rsqrt", "pow"});
    const auto* negative = Find(
        [](const auto& one) { return !IsNumber(one) && one.has_at_fault() && one.at_fault() < 0; });
    if (!needs_positive || negative == nullptr || result_.nan_count() == 0 ||
        !operation_.node().empty()) {
      return std::nullopt;
    }
    return Diagnosis{
        "out_of_domain",
        absl::StrCat(subject_, " got a negative value, ", Brief(negative->at_fault()), "."),
        {},
        "Clamp its input to a small positive number, or mend what makes it negative."};
  }

  std::optional<Diagnosis> AtZero() const {
    // With other inputs it overflowed, whatever zeros it also has.
    if (operation_.has_wide_result() && std::isfinite(operation_.wide_result()))
      return std::nullopt;
    const std::string_view name = operation_.name();
    const bool divides =
        absl::StrContains(name, "div") || name == "reciprocal" || name == "remainder";
    const bool is_root = Is({"sqrt", "rsqrt", "std"}) || absl::StrContains(function_, "norm") ||
                         (Is({"pow"}) && !operation_.node().empty());
    if (!divides && !is_root && !IsLogarithm() && !Is({"pow", "atan2"})) return std::nullopt;
    if (Find(IsZeroAtFault) == nullptr && !is_root) return std::nullopt;
    if (const auto* lost =
            Find([](const auto& one) { return one.lost_epsilon() > 0 && one.zero_count() > 0; })) {
      return Diagnosis{
          "lost_epsilon",
          absl::StrCat(subject_, " got 0, since the ", Brief(lost->lost_epsilon()),
                       " that should prevent that is lost in ", TypeName(lost->dtype()), "."),
          {},
          "Use a larger epsilon, or do this step in a wider type."};
    }
    if (IsLogarithm()) {
      return Diagnosis{"log_of_zero",
                       absl::StrCat(subject_, " took the logarithm of 0."),
                       {},
                       "Use `log_softmax` or a loss that takes logits, or clamp its input to a "
                       "small positive number."};
    }
    if (is_root && (Is({"sqrt", "rsqrt", "std", "pow"}) || !operation_.node().empty())) {
      return Diagnosis{
          "root_of_zero",
          absl::StrCat(subject_, operation_.node().empty()
                                     ? " divided by the root of 0."
                                     : " is not finite, since a root has no slope at 0."),
          {},
          "Add a small epsilon under the root, or clamp its input."};
    }
    if (is_root) return std::nullopt;
    return Diagnosis{"division_by_zero",
                     absl::StrCat(subject_, " divided by 0."),
                     {},
                     operation_.phase() == v1::PHASE_UPDATE
                         ? "Give the optimizer an `eps` above 0 that its type can hold."
                         : "Add a small epsilon to the divisor, or clamp it."};
  }

  std::optional<Diagnosis> Overflow() const {
    const bool fits_float64 =
        operation_.has_wide_result() && std::isfinite(operation_.wide_result());
    const bool grows = Is(
        {"exp", "exp2", "expm1", "pow", "mul", "add", "sub", "sum", "prod", "cosh", "sinh", "to"});
    if (!fits_float64 && !(grows && result_.nan_count() == 0)) return std::nullopt;
    Diagnosis found = {"overflow",
                       absl::StrCat(subject_, " overflowed ", TypeName(result_.dtype()), ".")};
    if (TypeName(result_.dtype()) != TypeName(v1::D_TYPE_UNSPECIFIED)) {
      const auto dtype = static_cast<DType>(result_.dtype());
      if (operation_.wide_result() > LargestValue(dtype) && fits_float64) {
        found.evidence.push_back(absl::StrCat("Its result would be ",
                                              Brief(operation_.wide_result()), ", and ",
                                              EndOfRange(dtype), "."));
      } else if (fits_float64) {
        found.evidence.emplace_back(
            "In float64 its result is finite, so a sum inside it overflowed.");
      }
    }
    found.fix =
        absl::StartsWith(function_, "exp")
            ? "Subtract the maximum or clamp before `exp`, or use `logsumexp` or `softplus`."
        : result_.dtype() == v1::D_TYPE_FLOAT16
            ? "Keep its inputs from growing, or run it in bfloat16 or float32."
            : "Keep its inputs from growing: lower the learning rate, or clip the gradients.";
    return found;
  }

  const v1::Operation& operation_;
  const v1::Operand& result_;
  std::string function_;
  std::string subject_;
};

Diagnosis DiagnoseGiven(const v1::Operand& given) {
  const std::string held = absl::StrCat(Shown(given.name()), " held ", BadValuesOf(given));
  switch (given.role()) {
    case v1::TENSOR_ROLE_WEIGHT:
      return {"bad_weight",
              absl::StrCat("The weight ", held, " when it was used."),
              {},
              "Check how it is initialised or loaded, and what changes it between steps."};
    case v1::TENSOR_ROLE_INPUT:
      return DiagnoseInput(held);
    default:
      return {.summary = absl::StrCat("it was made outside what can be run again, and ", held)};
  }
}

}  // namespace

Diagnosis DiagnoseInput(std::string_view held) {
  return {"bad_input",
          absl::StrCat("The data was already bad: ", held, "."),
          {},
          "Clean or drop that sample where the batch is loaded and preprocessed."};
}

Diagnosis DiagnoseShortInputs(const v1::CtcAudit& ctc) {
  return {
      "ctc_too_short",
      "The CTC loss gets inputs that are too short for their labels, and cannot align them.",
      {absl::StrCat("That holds for ", ctc.too_short(), " of ", Counted(ctc.samples(), "sample"),
                    ". The first has ", Counted(ctc.frames(), "frame"), ", and needs ",
                    Grouped(ctc.needed()), " for its labels and their repeats.")},
      "Drop such samples, or subsample the input less. `zero_infinity` only hides them.",
      &ctc.at()};
}

Diagnosis DiagnoseOperation(const v1::Operation& operation) {
  if (!operation.unknown_because().empty()) return {.summary = Shown(operation.unknown_because())};
  const v1::Stack& stack = operation.stack();
  if (operation.name().empty()) {
    Diagnosis found = DiagnoseGiven(operation.result());
    if (!operation.module().empty()) {
      found.evidence.push_back(
          absl::StrCat("The module `", Shown(operation.module()), "` was the first to use it."));
    }
    found.source = &stack.blamed();
    return found;
  }
  Diagnosis found = Examiner(operation).Examine();
  found.source = &stack.blamed();
  found.evidence.push_back(absl::StrCat("It made ", BadValuesOf(operation.result()), "."));
  int told = 0;
  for (const v1::Operand& operand : operation.operands()) {
    if (!IsNumber(operand) && told++ < kOperandsTold) found.evidence.push_back(Described(operand));
  }
  if (operation.phase() == v1::PHASE_UPDATE) {
    found.evidence.emplace_back(
        "The update had overwritten its inputs, so these numbers are from taking it once more.");
  }
  if (stack.has_own() && FileAndLine(stack.own()) != FileAndLine(stack.blamed())) {
    found.evidence.push_back(absl::StrCat("The job calls it from ", FileAndLine(stack.own()), "."));
  }
  return found;
}

}  // namespace outfeed::watchdog

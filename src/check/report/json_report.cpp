// docs/reference/diff.md describes this format.
#include "src/check/report/json.hpp"
#include "src/check/report/reports.hpp"
#include "src/check/report/summaries.hpp"
#include "src/compare/judgement.hpp"
#include "src/compare/numbers.hpp"

namespace repro::check {
namespace {

using compare::Difference;

constexpr int kReportVersion = 1;
// In the order of Agreement.
constexpr std::array kAgreements{"identical", "within_tolerance", "values_differ", "layout_differs",
                                 "missing"};

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json to_json(const Difference& difference, const std::optional<compare::ElementPair>& pair) {
  if (!pair) return nullptr;
  const compare::ElementType type = *difference.compared_as;
  const std::optional<compare::Gap> gap = gap_between(type, *pair);
  return {{"index", compare::coordinates(pair->index, difference.a.shape)},
          {"a", element_json(type, pair->a)},
          {"b", element_json(type, pair->b)},
          {"gap", gap ? Json(gap->size) : Json()},
          {"ulps", gap ? Json(gap->ulps) : Json()}};
}

Json to_json(const std::optional<compare::ArgmaxChange>& change) {
  if (!change) return nullptr;
  const Json first{{"row", change->first_row}, {"a", change->column_in_a}, {"b", change->column_in_b}};
  return {{"changed_rows", change->rows}, {"first", change->rows > 0 ? first : Json()}};
}

Json to_json(const RunDifference& pair) {
  const Difference& difference = pair.difference;
  const auto side = [](std::size_t run, const compare::TensorInfo& info) {
    return Json{{"run", run}, {"dtype", info.type_name()}, {"shape", info.shape}};
  };
  Json fields{
      {"a", side(pair.a_run, difference.a)}, {"b", side(pair.b_run, difference.b)}, {"compared_as", nullptr}};
  if (!difference.compared_as) return fields;

  Json ranges = Json::array();
  for (const auto [first, last] : difference.row_ranges) ranges.push_back(Json::array({first, last}));
  const compare::Judgement judgement = judge(difference);
  fields.update(
      {{"compared_as", difference.a.type == compare::ElementType::opaque ? difference.a.type_name()
                                                                         : name(*difference.compared_as)},
       {"elements", difference.elements},
       {"differing", difference.differing},
       {"beyond_tolerance", difference.beyond_tolerance},
       {"rows", difference.rows},
       {"differing_rows", difference.differing_rows},
       {"row_ranges", ranges},
       {"first", to_json(difference, difference.first)},
       {"worst", to_json(difference, difference.worst)},
       {"first_beyond_tolerance", to_json(difference, difference.first_beyond_tolerance)},
       {"max_gap", difference.max_gap},
       {"max_ulps", difference.max_ulps},
       {"rms_gap", difference.rms_gap},
       {"rms_value", difference.rms_value},
       {"nan_in_a", difference.specials.nan_in_a},
       {"nan_in_b", difference.specials.nan_in_b},
       {"nan_bits", difference.specials.nan_bits},
       {"infinities", difference.specials.infinities},
       {"signed_zeros", difference.specials.signed_zeros},
       {"argmax", to_json(difference.argmax)},
       {"cause", name(judgement.cause)},
       {"reason", judgement.reason}});
  return fields;
}

Json tensor_json(const TensorResult& tensor) {
  Json differences = Json::array();
  for (const RunDifference& pair : tensor.differences) differences.push_back(to_json(pair));
  return {{"name", tensor.info.name},
          {"status", kAgreements.at(static_cast<std::size_t>(tensor.agreement))},
          {"dtype", tensor.info.type_name()},
          {"shape", tensor.info.shape},
          {"groups", tensor.groups},
          {"missing_from", tensor.missing_from},
          {"differences", differences}};
}

Json overview(const DiffResult& result) {
  Json counts{{"tensors", result.tensors.size()}};
  for (std::size_t i = 0; i < kAgreements.size(); ++i)
    counts[kAgreements[i]] = result.count(static_cast<Agreement>(i));
  Json runs = Json::array();
  for (const RunSummary& run : result.runs) {
    runs.push_back({{"label", run.label},
                    {"path", run.path},
                    {"slice", run.slice.empty() ? Json() : Json(run.slice)},
                    {"tensors", run.tensors},
                    {"notes", run.notes},
                    {"skipped_files", run.skipped_files}});
  }
  const compare::Tolerance& tolerance = result.tolerance;
  const TensorResult* failure = result.first_failure();
  return {{"format", "repro-check-diff"},
          {"version", kReportVersion},
          {"verdict", failure != nullptr  ? "different"
                      : tolerance.given() ? "within_tolerance"
                                          : "identical"},
          {"counts", counts},
          {"first_difference", failure != nullptr ? Json(failure->info.name) : Json()},
          {"order", result.order_is_recorded ? "recorded" : "natural"},
          {"tolerance",
           {{"ulp", or_null(tolerance.ulp)},
            {"rtol", or_null(tolerance.rtol)},
            {"atol", or_null(tolerance.atol)}}},
          {"has_text", result.has_text},
          {"runs", runs},
          {"groups", result.groups},
          {"notes", lines_and_notes(result)}};
}

}  // namespace

std::string json_report(const DiffResult& result) {
  return json_with_tensors(overview(result), result.tensors, tensor_json);
}

}  // namespace repro::check

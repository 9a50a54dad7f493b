#include "repro/scatter.hpp"

#include "src/core/scatter/call.hpp"

namespace repro {
namespace {

void check_scatter_limit(const core::ViewChecks& checks, const char* what, std::int64_t count,
                         int most_log2) {
  const std::int64_t most = std::int64_t{1} << most_log2;
  if (count <= most) return;
  core::fail(Status::unsupported, checks.operation, ": there are ", count, " ", what, ", but the limit is ",
             most);
}

}  // namespace

void scatter_add(const Context& context, const ConstMatrixView& source, const ConstIndexView& indices,
                 const MatrixView& out) {
  core::ScatterCall call{core::CallViews("scatter_add")};
  const core::ViewChecks& checks = call.checks;
  call.read({"source", source});
  call.read("indices", indices);
  call.write({"out", ConstMatrixView(out)});
  if (indices.size != source.rows) {
    checks.refuse("source has ", source.rows, " rows but indices has ", indices.size, " elements");
  }
  if (source.cols != out.cols) checks.refuse("source has ", source.cols, " columns but out has ", out.cols);
  check_scatter_limit(checks, "indices", indices.size, 30);
  check_scatter_limit(checks, "rows in out", out.rows, 31);
  call.problem = {out.cols, out.rows, core::without_sizes(source), indices, core::without_sizes(out)};
  if (indices.size > 0) core::CallViews::run(call, context);
}

void sort_by_expert(const Context& context, const ConstIndexView& experts, const ExpertRouting& routing) {
  core::ExpertSortCall call{core::CallViews("sort_by_expert")};
  const core::ViewChecks& checks = call.checks;
  const auto& [tokens, ends, rows] = routing;
  if (ends.dtype != DType::i32 || rows.dtype != DType::i32) {
    checks.refuse("group_ends is ", name(ends.dtype), " and rows is ", name(rows.dtype),
                  ", but both must be i32");
  }
  const IndexView group_ends{ends.data, IndexType::i32, ends.size, ends.stride};
  call.checks.types = core::Types::of_products;
  call.read("experts", experts);
  call.write("tokens", tokens);
  call.write("group_ends", group_ends);
  call.write({"rows", ConstMatrixView(rows)});
  if (experts.size != rows.rows * rows.cols || tokens.size != experts.size) {
    checks.refuse("rows is ", rows.rows, "x", rows.cols, ", but experts has ", experts.size,
                  " elements and tokens has ", tokens.size);
  }
  check_scatter_limit(checks, "slots", experts.size, 30);
  check_scatter_limit(checks, "experts", ends.size, 12);
  call.problem = {static_cast<int>(ends.size), static_cast<int>(rows.cols), experts, tokens, group_ends,
                  core::without_sizes(rows)};
  core::CallViews::run(call, context);
}

}  // namespace repro

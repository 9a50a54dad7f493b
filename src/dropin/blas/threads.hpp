#pragma once

#include <optional>

#include "repro/context.hpp"

namespace repro::dropin::blas {

// A context for one call. It has the process's pool of threads if that is free, and otherwise works on the
// caller's thread, so that callers never wait for each other. A forked child starts a pool of its own.
class BorrowedContext {
 public:
  BorrowedContext();
  BorrowedContext(const BorrowedContext&) = delete;
  BorrowedContext& operator=(const BorrowedContext&) = delete;
  ~BorrowedContext();

  [[nodiscard]] const Context& get() const;

 private:
  std::optional<Context> alone_;
};

}  // namespace repro::dropin::blas

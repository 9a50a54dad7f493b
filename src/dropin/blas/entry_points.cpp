// The exported symbols: each routine in CBLAS's and Fortran's convention, under every name that it goes by.
#include <cstdio>
#include <cstdlib>

#include "src/dropin/blas/routines.hpp"
#include "src/dropin/routine.hpp"

// NOLINTBEGIN(readability-identifier-naming,bugprone-macro-parentheses): BLAS names these.
// The program, or the BLAS beside us, may have them.
extern "C" {
[[gnu::weak]] void xerbla_(const char* routine, const int* position, std::size_t routine_length);
[[gnu::weak]] void cblas_xerbla(int position, const char* routine, const char* format, ...);
[[gnu::weak]] extern int RowMajorStrg;
}

namespace repro::dropin::blas {
namespace {

constexpr int kRowMajor = 101;
constexpr int kColMajor = 102;

Choice choice(bool is_yes, bool is_no) { return is_yes ? Choice::yes : is_no ? Choice::no : Choice::illegal; }

bool is_letter(const char* letter, char capital) {
  return *letter == capital || *letter == capital - 'A' + 'a';
}

// 'R', and 114 below, are OpenBLAS's "conjugate but do not transpose".
Choice transposes(const char* letter) {
  return choice(is_letter(letter, 'T') || is_letter(letter, 'C'),
                is_letter(letter, 'N') || is_letter(letter, 'R'));
}
Choice is_upper(const char* letter) { return choice(is_letter(letter, 'U'), is_letter(letter, 'L')); }

Choice transposes(int code) { return choice(code == 112 || code == 113, code == 111 || code == 114); }
Choice is_upper(int code) { return choice(code == 121, code == 122); }

// How each convention passes a number, and a transposition or triangle.
template <class T>
using Cblas = T;
using CblasChoice = int;
template <class T>
using Fortran = const T*;
using FortranChoice = const char*;

auto value(auto number) { return number; }
auto value(const auto* number) { return *number; }

Scalars scalars(auto alpha, auto beta) { return {widened(value(alpha)), widened(value(beta))}; }

template <class T>
Array array(const T* data, auto step) {
  return {data, dtype_of<T>(), value(step)};
}

void print_illegal(const char* routine, int position) {
  std::fprintf(stderr, "repro: error: %s: argument %d has an illegal value\n", routine, position);
}

// `plain_name` is such as "dgemm".
void report_to_fortran(const char* plain_name, int position) {
  if (xerbla_ == nullptr) return print_illegal(plain_name, position);
  char padded[] = "      ";
  for (int i = 0; plain_name[i] != 0; ++i) padded[i] = static_cast<char>(plain_name[i] - 'a' + 'A');
  xerbla_(padded, &position, sizeof padded - 1);
}

void report_to_cblas(const char* plain_name, int position) {
  if (cblas_xerbla == nullptr) return print_illegal(plain_name, position);
  // While this is set, the reference's handler takes the position for one in a transposed call.
  if (&RowMajorStrg != nullptr) RowMajorStrg = 0;
  cblas_xerbla(position, plain_name, "");
}

// CBLAS's layout comes first, and moves the other arguments along.
int after_layout(int position) { return position == 0 ? 0 : position + 1; }

// Whether the real library should have the call. BLAS cannot return a failure, and its caller would go on
// with an output that was never written.
template <class Work>
bool must_forward(Routine& routine, const Work& work) {
  const Routine::Outcome outcome = routine.attempt(work);
  if (outcome == Routine::Outcome::refused || outcome == Routine::Outcome::broke) std::abort();
  return outcome == Routine::Outcome::forward;
}

// Unlike `Routine::forward`, this leaves nothing to undo: the real library's handler may not return.
template <class... Args>
void call_real(Routine& routine, Args... args) {
  reinterpret_cast<void (*)(Args...)>(routine.real())(args...);
}

// The hidden length of each of a Fortran routine's letters. None has more than two, and any more are ignored.
constexpr std::size_t kLetter = 1;

}  // namespace

// `call` gives the position of an illegal argument. The handler may not return, so it is called last.
#define REPRO_BODY_Fortran(symbol, plain_name, call, ...)                                                   \
  static Routine routine(#symbol);                                                                          \
  constexpr bool row_major = false;                                                                         \
  int illegal = 0;                                                                                          \
  if (must_forward(routine, [&] { illegal = call; })) routine.forward<void>(__VA_ARGS__, kLetter, kLetter); \
  if (illegal == 0) return;                                                                                 \
  routine.defers_illegal(illegal) ? call_real(routine, __VA_ARGS__, kLetter, kLetter)                       \
                                  : report_to_fortran(plain_name, illegal);

#define REPRO_BODY_Cblas(symbol, plain_name, call, ...)                             \
  static Routine routine(#symbol);                                                  \
  const bool row_major = layout == kRowMajor;                                       \
  int illegal = row_major || layout == kColMajor ? 0 : 1;                           \
  if (illegal == 0 && must_forward(routine, [&] { illegal = after_layout(call); })) \
    routine.forward<void>(layout, __VA_ARGS__);                                     \
  if (illegal == 0) return;                                                         \
  routine.defers_illegal(illegal) ? call_real(routine, layout, __VA_ARGS__)         \
                                  : report_to_cblas("cblas_" plain_name, illegal);

#define REPRO_LAYOUT_Fortran
#define REPRO_LAYOUT_Cblas int layout,

// `call` writes `result`.
#define REPRO_FUNCTION_BODY(symbol, T, call, ...) \
  static Routine routine(#symbol);                \
  T result = 0;                                   \
  return must_forward(routine, [&] { call; }) ? routine.forward<T>(__VA_ARGS__) : result;

// In these, In is the convention, and I is the integer type.
#define REPRO_GEMM(symbol, In, plain_name, T, I)                                                      \
  void symbol(REPRO_LAYOUT_##In In##Choice ta, In##Choice tb, In<I> m, In<I> n, In<I> k, In<T> alpha, \
              const T* a, In<I> lda, const T* b, In<I> ldb, In<T> beta, T* c, In<I> ldc) {            \
    REPRO_BODY_##In(symbol, plain_name,                                                               \
                    gemm(row_major, transposes(ta), transposes(tb), value(m), value(n), value(k),     \
                         scalars(alpha, beta), array(a, lda), array(b, ldb), array(c, ldc)),          \
                    ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)                             \
  }

#define REPRO_GEMV(symbol, In, plain_name, T, I)                                                        \
  void symbol(REPRO_LAYOUT_##In In##Choice trans, In<I> m, In<I> n, In<T> alpha, const T* a, In<I> lda, \
              const T* x, In<I> incx, In<T> beta, T* y, In<I> incy) {                                   \
    REPRO_BODY_##In(symbol, plain_name,                                                                 \
                    gemv(row_major, transposes(trans), value(m), value(n), scalars(alpha, beta),        \
                         array(a, lda), array(x, incx), array(y, incy)),                                \
                    trans, m, n, alpha, a, lda, x, incx, beta, y, incy)                                 \
  }

#define REPRO_SYRK(symbol, In, plain_name, T, I)                                                  \
  void symbol(REPRO_LAYOUT_##In In##Choice uplo, In##Choice trans, In<I> n, In<I> k, In<T> alpha, \
              const T* a, In<I> lda, In<T> beta, T* c, In<I> ldc) {                               \
    REPRO_BODY_##In(symbol, plain_name,                                                           \
                    syrk(row_major, is_upper(uplo), transposes(trans), value(n), value(k),        \
                         scalars(alpha, beta), array(a, lda), array(c, ldc)),                     \
                    uplo, trans, n, k, alpha, a, lda, beta, c, ldc)                               \
  }

#define REPRO_DOT(symbol, In, T, I)                                                                       \
  T symbol(In<I> n, const T* x, In<I> incx, const T* y, In<I> incy) {                                     \
    REPRO_FUNCTION_BODY(symbol, T, dot(value(n), array(x, incx), array(y, incy), &result), n, x, incx, y, \
                        incy)                                                                             \
  }

#define REPRO_NORM(symbol, In, norm, T, I)                                              \
  T symbol(In<I> n, const T* x, In<I> incx) {                                           \
    REPRO_FUNCTION_BODY(symbol, T, norm(value(n), array(x, incx), &result), n, x, incx) \
  }

#define REPRO_DSDOT(symbol, In, I)                                                                          \
  double symbol(In<I> n, const float* x, In<I> incx, const float* y, In<I> incy) {                          \
    REPRO_FUNCTION_BODY(symbol, double, extended_dot(value(n), 0, array(x, incx), array(y, incy), &result), \
                        n, x, incx, y, incy)                                                                \
  }

#define REPRO_SDSDOT(symbol, In, I)                                                                       \
  float symbol(In<I> n, In<float> start, const float* x, In<I> incx, const float* y, In<I> incy) {        \
    REPRO_FUNCTION_BODY(symbol, float,                                                                    \
                        extended_dot(value(n), value(start), array(x, incx), array(y, incy), &result), n, \
                        start, x, incx, y, incy)                                                          \
  }

// MKL's batches, which PyTorch's bmm calls: groups of products, each with its own sizes.
#define REPRO_GEMM_BATCH(p, T)                                                                              \
  void cblas_##p##gemm_batch(int layout, const int* ta, const int* tb, const int* m, const int* n,          \
                             const int* k, const T* alpha, const T* const* a, const int* lda,               \
                             const T* const* b, const int* ldb, const T* beta, T* const* c, const int* ldc, \
                             int groups, const int* group_sizes) {                                          \
    for (int g = 0; g < groups; ++g) {                                                                      \
      for (int i = 0; i < group_sizes[g]; ++i) {                                                            \
        cblas_##p##gemm(layout, ta[g], tb[g], m[g], n[g], k[g], alpha[g], *a++, lda[g], *b++, ldb[g],       \
                        beta[g], *c++, ldc[g]);                                                             \
      }                                                                                                     \
    }                                                                                                       \
  }

#define REPRO_ROUTINE(Kind, name, prefix, suffix, ...) \
  Kind(prefix##cblas_##name##suffix, Cblas, __VA_ARGS__) Kind(prefix##name##_##suffix, Fortran, __VA_ARGS__)

#define REPRO_ROUTINES_OF_TYPE(p, T, prefix, suffix, I)               \
  REPRO_ROUTINE(REPRO_GEMM, p##gemm, prefix, suffix, #p "gemm", T, I) \
  REPRO_ROUTINE(REPRO_GEMV, p##gemv, prefix, suffix, #p "gemv", T, I) \
  REPRO_ROUTINE(REPRO_SYRK, p##syrk, prefix, suffix, #p "syrk", T, I) \
  REPRO_ROUTINE(REPRO_DOT, p##dot, prefix, suffix, T, I)              \
  REPRO_ROUTINE(REPRO_NORM, p##asum, prefix, suffix, asum, T, I)      \
  REPRO_ROUTINE(REPRO_NORM, p##nrm2, prefix, suffix, nrm2, T, I)

#define REPRO_ROUTINES(prefix, suffix, I)              \
  REPRO_ROUTINES_OF_TYPE(s, float, prefix, suffix, I)  \
  REPRO_ROUTINES_OF_TYPE(d, double, prefix, suffix, I) \
  REPRO_ROUTINE(REPRO_DSDOT, dsdot, prefix, suffix, I) \
  REPRO_ROUTINE(REPRO_SDSDOT, sdsdot, prefix, suffix, I)

extern "C" {
// clang-format off
REPRO_ROUTINES(, , std::int32_t)
REPRO_ROUTINES(, 64_, std::int64_t)        // OpenBLAS with 64-bit integers, as in NumPy 1's wheels
REPRO_ROUTINES(scipy_, , std::int32_t)     // SciPy's wheels
REPRO_ROUTINES(scipy_, 64_, std::int64_t)  // NumPy 2's wheels
REPRO_GEMM_BATCH(s, float)
REPRO_GEMM_BATCH(d, double)
// clang-format on
}

}  // namespace repro::dropin::blas
// NOLINTEND(readability-identifier-naming,bugprone-macro-parentheses)

// Linked to the drop-in and then to a real BLAS. Run it in exact mode.
#include <stdio.h>

double cblas_ddot(int n, const double* x, int incx, const double* y, int incy);
void cblas_dscal(int n, double alpha, double* x, int incx);

int main(void) {
  double x[] = {1e20, 1, -1e20};
  const double one = 1;
  cblas_dscal(3, 2, x, 1);
  printf("%g\n", cblas_ddot(3, x, 1, &one, 0));
  return 0;
}

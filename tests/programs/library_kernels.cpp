/* Kernels of our own that use C++'s headers and the loops over several dimensions. */
#include <array>
#include <cassert>
#include <cmath>
#include <complex>
#include <cstdio>
#include <type_traits>
#include <unibin/kernel.h>

UNIBIN_KERNEL(standard, (std::array<double, 4> *, values)) {
    static_assert(std::is_same<decltype(std::abs(1.0f)), float>::value, "the overloads are there");
    UNIBIN_FOR(i, 1) {
        auto &v = values[i];
        int exponent;
        std::complex<double> z = std::exp(std::complex<double>(v[0], v[1])) / std::complex<double>(v[2], v[3]);
        assert(v[0] > 0);
        printf("%.3f %.3f %.3f ", z.real(), std::abs(z), std::asinh(std::lgamma(v[3])));
        printf("%g %d\n", std::ldexp(std::frexp(v[2], &exponent), 3), std::abs(-(int)v[3]));
    }
}

UNIBIN_KERNEL(visit, (int, n), (int, m), (int, l), (int *, plane), (int *, space)) {
    UNIBIN_FOR_2D(i, n, j, m) plane[i * m + j] += (int)(100 * i + j + 1);
    UNIBIN_FOR_3D(i, n, j, m, k, l) {
        if (k == 1) continue;
        space[(i * m + j) * l + k] += (int)(10000 * i + 100 * j + k + 1);
    }
}

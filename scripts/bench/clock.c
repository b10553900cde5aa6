/* Prints the nanoseconds that one reading of the shim's clock takes. */
#include "shim/arch/arch.h"

#include <stdio.h>
#include <time.h>

enum {
    READINGS = 50000000
};

int main(void) {
    volatile uint64_t sum = 0;
    clock_t start = clock();
    for (int i = 0; i < READINGS; i++)
        sum += arch_counter();
    printf("%f\n", 1e9 * (double)(clock() - start) / CLOCKS_PER_SEC / READINGS);
    return !sum;
}

#include "bench.h"

/* The first size at which the backend wins may be noise. So each size is scored by multiplying the backend's speed-ups
 * at that size and at all larger ones, and the best score wins. A speed-up below 1.1 counts against the backend. */
uint64_t bench_crossover(const bench_table *table, bench_direction direction)
{
    uint64_t crossover = 0;
    double gain = 1, best = 1;
    for (size_t i = table->row_count; i-- > 0;) {
        const bench_row *row = &table->rows[i];
        gain *= row->seconds[ROUTE_CPU][direction] / row->seconds[ROUTE_BACKEND][direction] / 1.1;
        if (gain > best) {
            best = gain;
            crossover = row->bytes;
        }
    }
    return crossover;
}

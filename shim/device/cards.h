/* Watches the cards through NVML, where that loads: their clocks, why they slow down, and the driver's Xid errors. */
#pragma once

/* Once, inside a query, and only after the program has started CUDA. */
void cards_start_watching(void);

/* After a fault. The Xid may come a little later than the status. */
void cards_wait_for_xid(void);

void cards_after_fork(void);

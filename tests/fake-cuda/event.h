/* Events. Each is a position in a stream, as it was when the event was last recorded. */
#ifndef TESTS_FAKE_CUDA_EVENT_H
#define TESTS_FAKE_CUDA_EVENT_H

#include "control.h"

#pragma GCC visibility push(hidden)

void event_delete(CUevent event);

/* Gives the present time to the timing events that the stream has reached. */
void event_note_progress(CUstream stream);

#pragma GCC visibility pop
#endif

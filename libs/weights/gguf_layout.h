/* Checks where a GGUF file's tensors lie.
 *
 * The file does not state a tensor's size: that follows from its type, and forks of ggml have given one type number
 * different sizes. The only sign of such a file is that its tensors overlap, or that data lies between them. */
#ifndef WEIGHTS_GGUF_LAYOUT_H
#define WEIGHTS_GGUF_LAYOUT_H

#include "model.h"

/* The file's tensors are those from `first` on, and have been placed. */
devbuf_status dvb_gguf_check_layout(const devbuf_weights *model, const dvb_model_file *file, size_t first,
                                    uint64_t alignment);

#endif

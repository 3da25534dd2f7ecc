/* PyTorch ignores DLPack's read-only flag, so an in-place operation on a read-only mapping would kill the process.
 *
 * For a CPU device, devbuf's read-only mappings are private. Making one writable lets such a write copy its page, and
 * neither the file nor another process sees it. The buffer itself stays read-only. */
#ifndef LIBS_PYTHON_COPY_ON_WRITE_H
#define LIBS_PYTHON_COPY_ON_WRITE_H

#include <devbuf/buffer.h>

/* For an attached or imported buffer. Does nothing unless it is read-only memory of a CPU device. Needs no GIL. */
void dvp_allow_copy_on_write(const devbuf_buffer *buffer);

#endif

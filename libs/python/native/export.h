/* A buffer's memory while another library holds it, whether through DLPack or the buffer protocol. */
#ifndef LIBS_PYTHON_EXPORT_H
#define LIBS_PYTHON_EXPORT_H

#include "handle.h"
#include "support/dlpack_abi.h"

typedef struct dvp_export dvp_export;

/* Exports the buffer as its method _layout() describes it. The export outlives a close of the buffer. */
dvp_export *dvp_export_begin(PyObject *buffer);
const dvb_dl_tensor *dvp_export_tensor(const dvp_export *export);

/* Needs no GIL, and works after the interpreter has ended. */
void dvp_export_end(dvp_export *export);

#endif

/* OrtAllocator as of ONNX Runtime's first API version. Later versions only add optional callbacks at its end. */
#ifndef ONNXRUNTIME_ORT_ABI_H
#define ONNXRUNTIME_ORT_ABI_H

#include <devbuf/onnxruntime.h>

enum { DVB_ORT_VERSION = 1, DVB_ORT_ALIGNMENT = 64 };

typedef struct dvb_ort_table {
    uint32_t version;
    void *(*alloc)(struct OrtAllocator *self, size_t size);
    void (*free)(struct OrtAllocator *self, void *memory);
    const struct OrtMemoryInfo *(*info)(const struct OrtAllocator *self);
    void (*later[12])(void); /* NULL, for a caller that looks at them without checking the version */
} dvb_ort_table;

#endif

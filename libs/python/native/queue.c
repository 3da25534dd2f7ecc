#include "queue.h"

#include "condition.h"
#include "device.h"
#include "support/clock.h"
#include "support/list.h"

#include <pthread.h>

#define MAX_EXIT_WAIT_NS (2 * DVB_SECOND)

typedef struct host_use {
    dvb_link link;
    devbuf_request request;
    dvp_held_bytes *bytes;
} host_use;

struct dvp_queue {
    dvb_link link; /* in live_queues */
    devbuf_queue *queue;
    devbuf_condition *condition; /* borrowed, and known from the first request on */
    dvb_list host_uses;          /* oldest first; guarded by the GIL */
};

static pthread_mutex_t live_lock = PTHREAD_MUTEX_INITIALIZER;
static dvb_list live_queues;

static host_use *oldest_use(const dvp_queue *self)
{
    return DVB_ITEM(self->host_uses.first, host_use, link);
}

static void end_host_use(host_use *use)
{
    dvp_give_back_bytes(use->bytes);
    free(use);
}

static void release_queue(void *pointer)
{
    dvp_queue *self = pointer;
    pthread_mutex_lock(&live_lock);
    dvb_list_remove(&live_queues, &self->link);
    pthread_mutex_unlock(&live_lock);
    devbuf_queue_release(self->queue);
    while (oldest_use(self))
        end_host_use(DVB_ITEM(dvb_list_pop(&self->host_uses), host_use, link));
    free(self);
}

const dvp_kind dvp_queue_kind = {.name = "queue", .release = release_queue};

/* Python does not destroy every object when it ends, and a driver's exit handlers must not run under queued work. The
 * queues cannot be released, because daemon threads may still be inside calls on them. */
static void finish_live_queues(void)
{
    pthread_mutex_lock(&live_lock);
    const uint64_t deadline = dvb_deadline(MAX_EXIT_WAIT_NS);
    DVB_LIST_FOR_EACH(live, &live_queues, dvp_queue, link)
        devbuf_queue_finish(live->queue, dvb_time_left(deadline));
    pthread_mutex_unlock(&live_lock);
}

static void lock_live_queues(void)
{
    pthread_mutex_lock(&live_lock);
}

static void unlock_live_queues(void)
{
    pthread_mutex_unlock(&live_lock);
}

int dvp_queue_init(void)
{
    if (pthread_atfork(lock_live_queues, unlock_live_queues, unlock_live_queues) == 0 &&
        Py_AtExit(finish_live_queues) == 0)
        return 0;
    PyErr_SetString(PyExc_ImportError, "devbuf cannot register its fork and exit handlers");
    return -1;
}

devbuf_queue *dvp_queue_of(const dvp_borrow *queue)
{
    return queue->pointer ? ((dvp_queue *)queue->pointer)->queue : NULL;
}

static void drop_finished_uses(dvp_queue *self)
{
    while (oldest_use(self)) {
        bool done = false;
        if (devbuf_request_test(oldest_use(self)->request, &done) == DEVBUF_OK && !done)
            break;
        end_host_use(DVB_ITEM(dvb_list_pop(&self->host_uses), host_use, link));
    }
    dvp_deferred_run();
}

PyObject *dvp_queue_submitted(const dvp_borrow *queue, devbuf_request request, devbuf_status status)
{
    dvp_queue *self = queue->pointer;
    if (status == DEVBUF_OK && request.condition)
        self->condition = request.condition;
    PyObject *result = status == DEVBUF_OK ? PyLong_FromUnsignedLongLong(request.value) : dvp_raise(status);
    drop_finished_uses(self);
    return result;
}

PyObject *dvp_queue_transfer(const dvp_borrow *queue, devbuf_buffer *buffer, uint64_t offset, PyObject *host,
                             bool to_host)
{
    dvp_queue *self = queue->pointer;
    host_use *use = calloc(1, sizeof *use);
    if (!use)
        return PyErr_NoMemory();
    use->bytes = dvp_hold_bytes(host, to_host);
    if (!use->bytes) {
        free(use);
        return NULL;
    }
    void *memory = use->bytes->view.buf;
    const uint64_t size = (uint64_t)use->bytes->view.len;
    const devbuf_status status =
        DVP_WITHOUT_GIL(to_host ? devbuf_queue_read(self->queue, memory, buffer, offset, size, &use->request)
                                : devbuf_queue_write(self->queue, buffer, offset, memory, size, &use->request));
    const devbuf_request request = use->request;
    if (status == DEVBUF_OK)
        dvb_list_append(&self->host_uses, &use->link);
    else
        end_host_use(use);
    return dvp_queue_submitted(queue, request, status);
}

static PyObject *fill_queue(PyObject *out, devbuf_queue *queue, devbuf_status status)
{
    if (status != DEVBUF_OK)
        return dvp_raise(status);
    dvp_queue *self = calloc(1, sizeof *self);
    if (!self) {
        devbuf_queue_release(queue);
        return PyErr_NoMemory();
    }
    self->queue = queue;
    pthread_mutex_lock(&live_lock);
    dvb_list_append(&live_queues, &self->link);
    pthread_mutex_unlock(&live_lock);
    return dvp_handle_fill(out, &dvp_queue_kind, self, status);
}

static PyObject *queue_create(PyObject *module, PyObject *args)
{
    DVP_BORROW(device, dvp_device_kind);
    PyObject *out;
    devbuf_queue_options options = DEVBUF_INIT(devbuf_queue_options);
    if (!PyArg_ParseTuple(args, "OO&iz", &out, DVP_HANDLE(device), &options.priority, &options.name))
        return NULL;
    devbuf_queue *queue = NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_queue_create(device.pointer, &options, &queue));
    return fill_queue(out, queue, status);
}

static PyObject *queue_adopt(PyObject *module, PyObject *args)
{
    DVP_BORROW(device, dvp_device_kind);
    PyObject *out;
    uint64_t stream;
    if (!PyArg_ParseTuple(args, "OO&O&", &out, DVP_HANDLE(device), DVP_U64(stream)))
        return NULL;
    devbuf_queue *queue = NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_queue_adopt(device.pointer, (void *)(uintptr_t)stream, &queue));
    return fill_queue(out, queue, status);
}

static PyObject *queue_condition(PyObject *module, PyObject *args)
{
    DVP_BORROW(queue, dvp_queue_kind);
    PyObject *out;
    if (!PyArg_ParseTuple(args, "OO&", &out, DVP_HANDLE(queue)))
        return NULL;
    dvp_queue *self = queue.pointer;
    devbuf_request request = {.condition = self->condition};
    const devbuf_status status =
        request.condition ? DEVBUF_OK : DVP_WITHOUT_GIL(devbuf_queue_mark(self->queue, &request));
    return dvp_handle_fill(out, &dvp_condition_kind,
                           status == DEVBUF_OK ? devbuf_condition_retain(request.condition) : NULL, status);
}

static PyObject *queue_drop_finished(PyObject *module, PyObject *object)
{
    DVP_BORROW(queue, dvp_queue_kind);
    if (!dvp_borrow_begin(object, &queue))
        return NULL;
    drop_finished_uses(queue.pointer);
    return Py_NewRef(Py_None);
}

static PyObject *queue_check(PyObject *module, PyObject *object)
{
    DVP_BORROW(queue, dvp_queue_kind);
    if (!dvp_borrow_begin(object, &queue))
        return NULL;
    return dvp_none_or_raise(DVP_WITHOUT_GIL(devbuf_queue_check(dvp_queue_of(&queue))));
}

static PyObject *queue_native(PyObject *module, PyObject *args)
{
    DVP_BORROW(queue, dvp_queue_kind);
    uint64_t timeout_ns;
    if (!PyArg_ParseTuple(args, "O&O&", DVP_HANDLE(queue), DVP_U64(timeout_ns)))
        return NULL;
    void *stream = NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_queue_native(dvp_queue_of(&queue), timeout_ns, &stream));
    return status == DEVBUF_OK ? PyLong_FromVoidPtr(stream) : dvp_raise(status);
}

PyMethodDef dvp_queue_functions[] = {
    {"queue_create", queue_create, METH_VARARGS, NULL},
    {"queue_adopt", queue_adopt, METH_VARARGS, NULL},
    {"queue_condition", queue_condition, METH_VARARGS, NULL},
    {"queue_drop_finished", queue_drop_finished, METH_O, NULL},
    {"queue_check", queue_check, METH_O, NULL},
    {"queue_native", queue_native, METH_VARARGS, NULL},
    {0},
};

#include "notifier.h"

#include "arguments.h"
#include "condition.h"
#include "env.h"

#include <devbuf/condition.h>
#include <devbuf/env.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

typedef struct token_node {
    struct token_node *next;
    uint64_t token;
} token_node;

typedef struct notifier {
    atomic_size_t refs;
    int fd;
    _Atomic(token_node *) finished;
} notifier;

typedef struct watch {
    devbuf_env *env;
    notifier *notifier;
    token_node *node; /* the notifier's, once the request has ended */
    pid_t process;
} watch;

static void free_tokens(token_node *node)
{
    for (token_node *next; node; node = next) {
        next = node->next;
        free(node);
    }
}

static void release_notifier(void *pointer)
{
    notifier *self = pointer;
    if (--self->refs > 0)
        return;
    free_tokens(self->finished);
    close(self->fd);
    free(self);
}

static void on_request_end(void *user, devbuf_status outcome)
{
    const watch *self = user;
    token_node *first = self->notifier->finished;
    do
        self->node->next = first;
    while (!atomic_compare_exchange_weak(&self->notifier->finished, &first, self->node));
    eventfd_write(self->notifier->fd, 1);
}

static void release_watch(void *pointer)
{
    watch *self = pointer;
    /* A forked child has no notification thread to wait for. */
    if (self->process != getpid())
        return;
    devbuf_notify_cancel(self->env, on_request_end, self);
    release_notifier(self->notifier);
    devbuf_env_release(self->env);
    free(self);
}

static const dvp_kind notifier_kind = {.name = "notifier", .release = release_notifier};
static const dvp_kind watch_kind = {.name = "watch", .release = release_watch};

static PyObject *notifier_create(PyObject *module, PyObject *out)
{
    notifier *self = malloc(sizeof *self);
    if (!self)
        return PyErr_NoMemory();
    const int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0) {
        PyErr_SetFromErrno(PyExc_OSError);
        free(self);
        return NULL;
    }
    *self = (notifier){.refs = 1, .fd = fd};
    PyObject *filled = dvp_handle_fill(out, &notifier_kind, self, DEVBUF_OK);
    Py_XDECREF(filled);
    return filled ? PyLong_FromLong(fd) : NULL;
}

static PyObject *notifier_take(PyObject *module, PyObject *object)
{
    DVP_BORROW(borrowed, notifier_kind);
    if (!dvp_borrow_begin(object, &borrowed))
        return NULL;
    notifier *self = borrowed.pointer;
    eventfd_t count;
    eventfd_read(self->fd, &count);
    token_node *first = atomic_exchange(&self->finished, NULL);
    PyObject *tokens = PyList_New(0);
    for (const token_node *node = first; node && tokens; node = node->next)
        dvp_append(&tokens, PyLong_FromUnsignedLongLong(node->token));
    free_tokens(first);
    return tokens;
}

static PyObject *notifier_watch(PyObject *module, PyObject *args)
{
    DVP_BORROW(target, notifier_kind);
    DVP_BORROW(env, dvp_env_kind);
    DVP_BORROW(condition, dvp_condition_kind);
    PyObject *out;
    uint64_t value, token;
    if (!PyArg_ParseTuple(args, "OO&O&O&O&O&", &out, DVP_HANDLE(target), DVP_HANDLE(env), DVP_HANDLE(condition),
                          DVP_U64(value), DVP_U64(token)))
        return NULL;
    watch *self = malloc(sizeof *self);
    token_node *node = malloc(sizeof *node);
    devbuf_status status = DEVBUF_ERR_NO_MEMORY;
    if (self && node) {
        node->token = token;
        *self = (watch){.env = env.pointer, .notifier = target.pointer, .node = node, .process = getpid()};
        status = devbuf_request_notify(env.pointer, (devbuf_request){.condition = condition.pointer, .value = value},
                                       on_request_end, self);
    } else {
        PyErr_NoMemory();
    }
    if (status != DEVBUF_OK) {
        free(self);
        free(node);
        return dvp_raise(status);
    }
    devbuf_env_retain(self->env);
    self->notifier->refs++;
    return dvp_handle_fill(out, &watch_kind, self, status);
}

PyMethodDef dvp_notifier_functions[] = {
    {"notifier_create", notifier_create, METH_O, NULL},
    {"notifier_take", notifier_take, METH_O, NULL},
    {"notifier_watch", notifier_watch, METH_VARARGS, NULL},
    {0},
};

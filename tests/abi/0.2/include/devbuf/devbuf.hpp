/** @file
 * For C++17: handles that retain and release, and a check that throws. The calls are still those of the C headers.
 *
 *     devbuf::buffer buffer;
 *     devbuf::check(devbuf_buffer_alloc(device.get(), size, nullptr, buffer.out()));
 */
#ifndef DEVBUF_DEVBUF_HPP
#define DEVBUF_DEVBUF_HPP

#include <devbuf/devbuf.h>
#include <devbuf/message.h>
#include <devbuf/weights.h>
#include <stdexcept>
#include <utility>

/** The C++ wrappers. A wrapper object, like a std::shared_ptr, must not be changed by two threads at once. */
namespace devbuf
{

/** A failed call. what() is the text of devbuf_last_error(). */
class error : public std::runtime_error
{
  public:
    /** Copies `text`. */
    error(devbuf_status status, const char *text) : std::runtime_error(text), status_(status)
    {
    }

    /** What the call returned. */
    devbuf_status status() const noexcept
    {
        return status_;
    }

  private:
    devbuf_status status_;
};

/** Throws devbuf::error unless `status` is DEVBUF_OK. Never let that escape from a callback that devbuf runs. */
inline void check(devbuf_status status)
{
    if (status == DEVBUF_OK)
        return;
    const char *text = devbuf_last_error();
    throw error(status, *text ? text : devbuf_status_string(status));
}

/** Owns one reference to a handle, or is empty. Copying retains it, and destroying releases it. */
template <class T, T *(*Retain)(T *), void (*Release)(T *)> class handle
{
  public:
    /** What out() gives: a T ** that is stored in the handle at the end of the full expression. */
    class output
    {
      public:
        /** Stores into `target`, which must outlive this object. */
        explicit output(handle &target) noexcept : target_(target)
        {
        }

        /** An output cannot be copied, since it stores once. */
        output(const output &) = delete;

        /** An output cannot be assigned. */
        output &operator=(const output &) = delete;

        /** Hands the call's result to the handle, if there is one. */
        ~output()
        {
            if (pointer_)
                target_ = adopt(pointer_);
        }

        /** The address that the call writes to. */
        operator T **() noexcept
        {
            return &pointer_;
        }

      private:
        handle &target_;
        T *pointer_ = nullptr;
    };

    /** Makes an empty handle. */
    handle() noexcept = default;

    /** Takes over the caller's reference. */
    static handle adopt(T *pointer) noexcept
    {
        handle result;
        result.pointer_ = pointer;
        return result;
    }

    /** Adds a reference to a borrowed handle, such as the result of devbuf_buffer_device. */
    static handle retain(T *pointer) noexcept
    {
        return adopt(Retain(pointer));
    }

    /** Adds a reference. */
    handle(const handle &other) noexcept : pointer_(Retain(other.pointer_))
    {
    }

    /** Takes the reference of `other`, which becomes empty. */
    handle(handle &&other) noexcept : pointer_(other.detach())
    {
    }

    /** Copies or moves, and releases the old reference. */
    handle &operator=(handle other) noexcept
    {
        std::swap(pointer_, other.pointer_);
        return *this;
    }

    /** Releases the reference, and blocks where the C call does, as for a queue's last one. */
    ~handle()
    {
        Release(pointer_);
    }

    /** Borrows the C handle, or gives nullptr. */
    T *get() const noexcept
    {
        return pointer_;
    }

    /** True unless it is empty. */
    explicit operator bool() const noexcept
    {
        return pointer_ != nullptr;
    }

    /** For a call's output. The handle changes at the end of the full expression, and only if the call succeeded, so it
     * may also be one of that call's inputs. */
    [[nodiscard]] output out() noexcept
    {
        return output(*this);
    }

    /** Releases the reference now. */
    void reset() noexcept
    {
        Release(detach());
    }

    /** Gives the reference to the caller, and becomes empty. */
    [[nodiscard]] T *detach() noexcept
    {
        return std::exchange(pointer_, nullptr);
    }

    /** True if both refer to the same object, or both are empty. */
    friend bool operator==(const handle &a, const handle &b) noexcept
    {
        return a.pointer_ == b.pointer_;
    }

    /** The opposite of `==`. */
    friend bool operator!=(const handle &a, const handle &b) noexcept
    {
        return !(a == b);
    }

  private:
    T *pointer_ = nullptr;
};

/** Owns a devbuf_env. */
using env = handle<devbuf_env, devbuf_env_retain, devbuf_env_release>;

/** Owns a devbuf_device. */
using device = handle<devbuf_device, devbuf_device_retain, devbuf_device_release>;

/** Owns a devbuf_buffer. */
using buffer = handle<devbuf_buffer, devbuf_buffer_retain, devbuf_buffer_release>;

/** Owns a devbuf_queue. */
using queue = handle<devbuf_queue, devbuf_queue_retain, devbuf_queue_release>;

/** Owns a devbuf_condition. */
using condition = handle<devbuf_condition, devbuf_condition_retain, devbuf_condition_release>;

/** Owns a devbuf_pool. */
using pool = handle<devbuf_pool, devbuf_pool_retain, devbuf_pool_release>;

/** Owns a devbuf_weights. Only a program that uses it must link libdevbuf-weights. */
using weights = handle<devbuf_weights, devbuf_weights_retain, devbuf_weights_release>;

/** Owns a devbuf_comm. Only a program that uses it must link libdevbuf-message. */
using comm = handle<devbuf_comm, devbuf_comm_retain, devbuf_comm_release>;

/** Owns a devbuf_message. Only a program that uses it must link libdevbuf-message. */
using message = handle<devbuf_message, devbuf_message_retain, devbuf_message_release>;

} // namespace devbuf

#endif

/* For C++17: handles that retain and release, and a check that throws. The calls are still those of the C headers.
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

namespace devbuf
{

/** A failed call. what() is the text of devbuf_last_error(). */
class error : public std::runtime_error
{
  public:
    error(devbuf_status status, const char *text) : std::runtime_error(text), status_(status)
    {
    }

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
        explicit output(handle &target) noexcept : target_(target)
        {
        }
        output(const output &) = delete;
        output &operator=(const output &) = delete;

        ~output()
        {
            if (pointer_)
                target_ = adopt(pointer_);
        }

        operator T **() noexcept
        {
            return &pointer_;
        }

      private:
        handle &target_;
        T *pointer_ = nullptr;
    };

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

    handle(const handle &other) noexcept : pointer_(Retain(other.pointer_))
    {
    }

    handle(handle &&other) noexcept : pointer_(other.detach())
    {
    }

    handle &operator=(handle other) noexcept
    {
        std::swap(pointer_, other.pointer_);
        return *this;
    }

    ~handle()
    {
        Release(pointer_);
    }

    T *get() const noexcept
    {
        return pointer_;
    }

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

    friend bool operator==(const handle &a, const handle &b) noexcept
    {
        return a.pointer_ == b.pointer_;
    }

    friend bool operator!=(const handle &a, const handle &b) noexcept
    {
        return !(a == b);
    }

  private:
    T *pointer_ = nullptr;
};

using env = handle<devbuf_env, devbuf_env_retain, devbuf_env_release>;
using device = handle<devbuf_device, devbuf_device_retain, devbuf_device_release>;
using buffer = handle<devbuf_buffer, devbuf_buffer_retain, devbuf_buffer_release>;
using queue = handle<devbuf_queue, devbuf_queue_retain, devbuf_queue_release>;
using condition = handle<devbuf_condition, devbuf_condition_retain, devbuf_condition_release>;
using pool = handle<devbuf_pool, devbuf_pool_retain, devbuf_pool_release>;

/* Only a program that uses one of these must link its library. */
using weights = handle<devbuf_weights, devbuf_weights_retain, devbuf_weights_release>;
using comm = handle<devbuf_comm, devbuf_comm_retain, devbuf_comm_release>;
using message = handle<devbuf_message, devbuf_message_retain, devbuf_message_release>;

} // namespace devbuf

#endif

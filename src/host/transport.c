#include "host/transport.h"

#include "base/clock.h"
#include "base/number.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/usb/tmc.h>
#include <math.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum { MAX_LINE_BYTES = 256, MIN_USBTMC_TIMEOUT_MS = 100 };

struct dc_transport {
    const char *address;
    const char *host, *port; /* NULL for a character device */
    double timeout_s;
    int descriptor; /* -1 while disconnected */
    char reply[MAX_LINE_BYTES];
};

void dc_transport_disconnect(dc_transport *transport)
{
    if (transport->descriptor >= 0)
        close(transport->descriptor);
    transport->descriptor = -1;
}

static void release_transport(void *transport)
{
    dc_transport_disconnect(transport);
}

decrest_status dc_transport_new(dc_pool *pool, const char *address, unsigned default_port,
                                double timeout_s, dc_transport **transport, decrest_error *err)
{
    DC_CHECK_ALLOC(*transport =
                       dc_pool_alloc_resource(pool, sizeof **transport, release_transport));
    **transport = (dc_transport){.address = address, .timeout_s = timeout_s, .descriptor = -1};
    if (*address == '/')
        return DECREST_OK;

    dc_str remaining = dc_str_from_cstr(address);
    bool is_bracketed = dc_str_consume_prefix(&remaining, "[");
    dc_str host = dc_str_consume_token(&remaining, is_bracketed ? ']' : ':');
    uint64_t port = default_port;
    if (!is_bracketed || dc_str_consume_prefix(&remaining, ":"))
        dc_consume_uint(&remaining, &port);
    if (!host.size || remaining.size || port < 1 || port > UINT16_MAX || strchr(address, '/'))
        return dc_fail(
            err, DECREST_BAD_ARGUMENT,
            "invalid instrument address \"%s\"; expected HOST, HOST:PORT or /dev/usbtmcN", address);
    DC_CHECK_ALLOC((*transport)->host = dc_str_copy(pool, host));
    DC_CHECK_ALLOC((*transport)->port = dc_format(pool, "%u", (unsigned)port));
    return DECREST_OK;
}

static decrest_status disconnect_with_error(dc_transport *transport, const char *cause,
                                            decrest_error *err)
{
    dc_transport_disconnect(transport);
    return dc_fail(err, DECREST_IO, "%s: %s; check the instrument, its cable and its address",
                   transport->address, cause);
}

/* `event` is POLLIN or POLLOUT. Returns false and sets errno to ETIMEDOUT at the deadline. */
static bool wait_for_event(const dc_transport *transport, short event, double deadline_s)
{
    struct pollfd request = {.fd = transport->descriptor, .events = event};
    for (;;) {
        double remaining_s = deadline_s - dc_now_s();
        if (!(remaining_s > 0)) {
            errno = ETIMEDOUT;
            return false;
        }
        if (poll(&request, 1, (int)ceil(1e3 * fmin(remaining_s, 60))) > 0)
            return true;
    }
}

/* Returns 0, or an errno value. */
static int connect_socket(dc_transport *transport, const struct addrinfo *peer)
{
    dc_transport_disconnect(transport);
    transport->descriptor = socket(peer->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (transport->descriptor < 0)
        return errno;
    setsockopt(transport->descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(transport->descriptor, peer->ai_addr, peer->ai_addrlen) != 0 &&
        (errno != EINPROGRESS ||
         !wait_for_event(transport, POLLOUT, dc_now_s() + transport->timeout_s)))
        return errno;
    int error_code = 0;
    getsockopt(transport->descriptor, SOL_SOCKET, SO_ERROR, &error_code,
               &(socklen_t){sizeof error_code});
    return error_code;
}

static decrest_status open_socket(dc_transport *transport, decrest_error *err)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *peers;
    int error_code = getaddrinfo(transport->host, transport->port, &hints, &peers);
    if (error_code)
        return disconnect_with_error(transport, gai_strerror(error_code), err);
    error_code = EHOSTUNREACH;
    for (const struct addrinfo *peer = peers; peer && error_code; peer = peer->ai_next)
        error_code = connect_socket(transport, peer);
    freeaddrinfo(peers);
    return error_code ? disconnect_with_error(transport, strerror(error_code), err) : DECREST_OK;
}

/* Accepts only a USB-TMC device or a terminal, so that a mistyped path cannot overwrite a file or a
 * block device. */
static decrest_status open_device(dc_transport *transport, decrest_error *err)
{
    transport->descriptor = open(transport->address, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (transport->descriptor < 0)
        return dc_fail_errno(err, "open", transport->address);
    uint32_t timeout_ms = (uint32_t)fmax(MIN_USBTMC_TIMEOUT_MS, 1e3 * transport->timeout_s);
    struct termios attributes;
    if (ioctl(transport->descriptor, USBTMC_IOCTL_SET_TIMEOUT, &timeout_ms) == 0) {
        ioctl(transport->descriptor, USBTMC_IOCTL_CLEAR, NULL);
    } else if (tcgetattr(transport->descriptor, &attributes) == 0) {
        cfmakeraw(&attributes);
        tcsetattr(transport->descriptor, TCSANOW, &attributes);
        tcflush(transport->descriptor, TCIFLUSH);
    } else {
        return disconnect_with_error(transport,
                                     "the file is neither a USB-TMC device nor a serial port", err);
    }
    return DECREST_OK;
}

/* Call after a failed read or write. Returns whether to retry it, after waiting if errno is EAGAIN.
 * Transfers are attempted before polling because the USB-TMC driver never reports POLLIN; it blocks
 * in read instead. */
static bool wait_for_retry(const dc_transport *transport, short event, double deadline_s)
{
    return errno == EINTR || (errno == EAGAIN && wait_for_event(transport, event, deadline_s));
}

decrest_status dc_transport_send_line(dc_transport *transport, const char *line, decrest_error *err)
{
    if (transport->descriptor < 0)
        DC_TRY(transport->host ? open_socket(transport, err) : open_device(transport, err));
    char buffer[MAX_LINE_BYTES];
    snprintf(buffer, sizeof buffer, "%.*s\n", MAX_LINE_BYTES - 2, line);
    double deadline_s = dc_now_s() + transport->timeout_s;
    for (dc_str remaining = dc_str_from_cstr(buffer); remaining.size;) {
        ssize_t written_size =
            transport->host
                ? send(transport->descriptor, remaining.data, remaining.size, MSG_NOSIGNAL)
                : write(transport->descriptor, remaining.data, remaining.size);
        if (written_size >= 0)
            remaining = dc_str_skip(remaining, (size_t)written_size);
        else if (!wait_for_retry(transport, POLLOUT, deadline_s))
            return disconnect_with_error(transport, strerror(errno), err);
    }
    return DECREST_OK;
}

/* Returns NULL, or the cause of the failure. */
static const char *receive_line(dc_transport *transport, dc_str *reply)
{
    double deadline_s = dc_now_s() + transport->timeout_s;
    size_t size = 0;
    while (!size || transport->reply[size - 1] != '\n') {
        if (size == sizeof transport->reply)
            return "the reply is too long and has no newline";
        ssize_t read_size =
            read(transport->descriptor, transport->reply + size, sizeof transport->reply - size);
        if (read_size == 0)
            return "the instrument closed the connection";
        if (read_size > 0)
            size += (size_t)read_size;
        else if (!wait_for_retry(transport, POLLIN, deadline_s))
            return errno == ETIMEDOUT ? "timed out waiting for the reply" : strerror(errno);
    }
    *reply = dc_str_trim((dc_str){transport->reply, size});
    return NULL;
}

decrest_status dc_transport_query(dc_transport *transport, const char *line, dc_str *reply,
                                  decrest_error *err)
{
    DC_TRY(dc_transport_send_line(transport, line, err));
    const char *cause = receive_line(transport, reply);
    if (!cause)
        return DECREST_OK;
    char message[2 * MAX_LINE_BYTES];
    snprintf(message, sizeof message, "query \"%s\": %s", line, cause);
    return disconnect_with_error(transport, message, err);
}

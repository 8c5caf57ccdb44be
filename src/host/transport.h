/* A line-oriented text connection to a lab instrument, such as a programmable power supply, over
 * TCP, a serial port or USB-TMC (the USB Test and Measurement Class). */
#ifndef DC_HOST_TRANSPORT_H
#define DC_HOST_TRANSPORT_H

#include "base/str.h"

typedef struct dc_transport dc_transport;

/* `address`, which is borrowed, is HOST, HOST:PORT, [IPV6]:PORT, or the absolute path of a USB-TMC
 * device or a serial port. `timeout_s` applies to each connect, send and receive. The connection is
 * opened by the first send, and closed when `pool` is freed. */
decrest_status dc_transport_new(dc_pool *pool, const char *address, unsigned default_port,
                                double timeout_s, dc_transport **transport, decrest_error *err);

/* Sends `line` and a newline. Disconnects on failure. */
decrest_status dc_transport_send_line(dc_transport *transport, const char *line,
                                      decrest_error *err);

/* Sends `line` and reads one line. *reply is trimmed, and is valid until the next call. Disconnects
 * on failure. */
decrest_status dc_transport_query(dc_transport *transport, const char *line, dc_str *reply,
                                  decrest_error *err);

/* Closes the connection. The next send reconnects, so that a late reply to an earlier query is not
 * mistaken for its reply. */
void dc_transport_disconnect(dc_transport *transport);

#endif

/* Shared by the unit tests: the fixture, assertions, and helpers for files and small models. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include "base/random.h"
#include "onnx/model.h"
#include "platform.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h> /* before 2.0 it needs those two */

typedef struct {
    dc_pool *pool;      /* `test_pool`, or its child for one iteration of a next_seed loop */
    dc_pool *test_pool; /* freed by tear_down */
    decrest_error err;
    const char *directory; /* the test's working directory, initially empty */
    dc_random random;
    uint32_t seed; /* 0 outside a loop over next_seed */
} fixture;

int set_up(void **state);
int tear_down(void **state);

/* An entry of a CMUnitTest array. The test receives a new fixture in *state. */
#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

/* The loop condition of a property test: seeds f->random with 1 to `count` in turn. A failure
 * prints the seed. Each iteration has a new f->pool, which releases its mapped files. */
bool next_seed(fixture *f, uint32_t count);

/* Asserts that `call` returns `status` with a message that contains `substring`. */
#define assert_fails(f, call, status, substring)                                                   \
    check_status(f, call, status, substring, __FILE__, __LINE__)
#define assert_ok(f, call) assert_fails(f, call, DECREST_OK, "")
#define assert_near(a, b, tolerance)                                                               \
    check_near((double)(a), (double)(b), tolerance, __FILE__, __LINE__)
#define ASSERT_RELATION(value, operator, limit)                                                    \
    do {                                                                                           \
        double value_ = (double)(value), limit_ = (double)(limit);                                 \
        check_relation(value_ operator limit_, #operator, value_, limit_, __FILE__, __LINE__);     \
    } while (0)
#define assert_at_most(value, limit) ASSERT_RELATION(value, <=, limit)
#define assert_at_least(value, limit) ASSERT_RELATION(value, >=, limit)
#define assert_less_than(value, limit) ASSERT_RELATION(value, <, limit)
#define assert_greater_than(value, limit) ASSERT_RELATION(value, >, limit)
#define assert_contains(text, substring) check_contains(text, substring, __FILE__, __LINE__)
#define assert_bytes(actual, expected) check_bytes(actual, expected, __FILE__, __LINE__)
#define assert_text(actual, expected) assert_bytes(actual, dc_str_from_cstr(expected))

_Noreturn void fail_at(const char *file, int line, const char *format, ...) DC_PRINTF(3);
void check_bytes(dc_str actual, dc_str expected, const char *file, int line);
void check_near(double actual, double expected, double tolerance, const char *file, int line);
void check_relation(bool is_satisfied, const char *relation, double value, double limit,
                    const char *file, int line);
void check_contains(const char *text, const char *substring, const char *file, int line);

/* Inline, so that static analysis sees that a test ends at a failed call. */
static inline void check_status(const fixture *f, decrest_status actual, decrest_status expected,
                                const char *substring, const char *file, int line)
{
    if (actual != expected || (actual && !strstr(f->err.message, substring)))
        fail_at(file, line, "expected %s \"%s\", got %s \"%s\"", decrest_status_name(expected),
                substring, decrest_status_name(actual), actual ? f->err.message : "");
}

/* A view of a string literal, including any embedded NUL bytes. */
#define BYTES(literal) ((dc_str){literal, sizeof(literal) - 1})
#define STRINGS(...)                                                                               \
    ((decrest_strings){(const char *[]){__VA_ARGS__},                                              \
                       DC_ARRAY_SIZE(((const char *[]){__VA_ARGS__}))})

/* Creates any missing parent directories, and returns `path`. */
const char *write_test_file(fixture *f, const char *path, dc_str bytes);
dc_str read_test_file(fixture *f, const char *path);

/* The names in a directory, hidden ones too, sorted and separated by spaces. */
const char *list_directory(fixture *f, const char *path);

/* Returns a serialized opset 17 model. `description` is a list of statements separated by ";", with
 * tokens separated by spaces:
 *
 *     input x float32[1,n,?]       the type is optional; "?" is an unnamed dynamic dimension
 *     weight w float32[4,4]        an initializer with seeded random values
 *     weight v int8[4]<w.bin:8:4   external data: <LOCATION[:OFFSET[:LENGTH]]
 *     Conv x w _ -> y @conv1       a node; "_" is an omitted input, and @NAME is optional
 *     output y
 *
 * Attributes follow a node's outputs: group=2, pads=1,1 (one item: axes=1,), value=float32[4], and
 * body={ statements }. */
dc_str build_test_model(fixture *f, const char *description);

/* Writes the model as model.onnx, and opens it. */
const dc_model *open_model(fixture *f, const char *description);
decrest_status try_open_model(fixture *f, dc_str bytes, const dc_model **model);

dc_str serialize_model(fixture *f, const dc_model *model);

/* These fail the test if the tensor or its producer does not exist. */
const dc_tensor *find_tensor(const dc_model *model, const char *name);
const dc_node *find_producer(const dc_model *model, const char *tensor);

#endif

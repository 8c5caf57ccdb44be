/* Locating barriers in synthetic NPU schedules. A barrier, such as a fence, is a group of vector
 * ops that idles the matrix unit, whose ops are called tiles. Its pause ops are the dummy work. An
 * op is tagged if the schedule identifies its ONNX node. */
#include "split/barrier_positions.h"
#include "support.h"

#define FENCE0 DC_BARRIER_PREFIX "0/row0:a"
#define FENCE1 DC_BARRIER_PREFIX "1/row0:b"
#define ENTRY "decrest/barrier0/in"

#define TWO_FENCES                                                                                 \
    "input x; Conv x -> a; Conv a -> b; Reshape a -> " FENCE0 "; Reshape b -> " FENCE1

typedef struct {
    dc_htp_unit unit;
    const char *tensor; /* the output of the op's node */
    double start_s, end_s;
    bool is_pause, is_untagged;
} timed_op;

/* The variadic arguments are the end time and any further designated fields. */
#define TIMED_OP(htp_unit, output, start, ...)                                                     \
    {.unit = (htp_unit), .tensor = (output), .start_s = (start), .end_s = __VA_ARGS__}

static const dc_barrier_position *find_positions(fixture *f, const char *description,
                                                 const timed_op *ops, size_t count)
{
    dc_compilation compiled = {.model = open_model(f, description)};
    dc_time_span *spans = DC_NEW(f->pool, dc_time_span, count);
    for (size_t i = 0; i < count; i++) {
        dc_op op = {.unit = ops[i].unit,
                    .has_node_tag = !ops[i].is_untagged,
                    .is_pause = ops[i].is_pause,
                    .node_index = find_tensor(compiled.model, ops[i].tensor)->producer};
        assert_true(DC_PUSH(f->pool, compiled.schedule.ops, op));
        spans[i] = (dc_time_span){.start_s = ops[i].start_s, .end_s = ops[i].end_s};
    }
    dc_barriers barriers;
    dc_barrier_position *positions;
    assert_ok(f, dc_barriers_find(f->pool, compiled.model, &barriers, &f->err));
    assert_ok(f,
              dc_barrier_positions_find(f->pool, &compiled, &barriers, spans, &positions, &f->err));
    return positions;
}

static void test_fence_is_located_by_its_tagged_vector_ops(void **state)
{
    static const timed_op ops[] = {
        TIMED_OP(DC_HTP_MATRIX, "a", 0, 11),
        TIMED_OP(DC_HTP_VECTOR, FENCE0, 10, 12),
        TIMED_OP(DC_HTP_VECTOR, FENCE0, 12, 16, .is_pause = true),
        TIMED_OP(DC_HTP_MATRIX, "a", 15, 17),
        TIMED_OP(DC_HTP_VECTOR, FENCE0, 16, 20, .is_pause = true),
        TIMED_OP(DC_HTP_VECTOR, FENCE0, 20, 21),
        TIMED_OP(DC_HTP_VECTOR, "b", 21, 22),
        TIMED_OP(DC_HTP_VECTOR, FENCE0, 22, 25, .is_untagged = true),
        TIMED_OP(DC_HTP_DMA, FENCE1, 25, 30),
    };
    const dc_barrier_position *positions =
        find_positions(*state, TWO_FENCES, ops, DC_ARRAY_SIZE(ops));
    assert_int_equal(positions[0].first_op, 1);
    assert_int_equal(positions[0].last_op, 5);
    assert_int_equal(positions[0].first_pause_op, 2);
    assert_int_equal(positions[0].last_pause_op, 4);
    assert_near(positions[0].start_s, 11, 0);
    assert_near(positions[0].pause_work_s, 8, 0);
    assert_near(positions[0].idle_s, 11 - 1 - 2, 0);

    assert_int_equal(positions[1].first_op, DC_NONE);
    assert_int_equal(positions[1].first_pause_op, DC_NONE);
    assert_true(isnan(positions[1].start_s));
}

static void test_fence_without_pause_ops_starts_at_its_first_op(void **state)
{
    static const timed_op ops[] = {TIMED_OP(DC_HTP_VECTOR, FENCE1, 3, 4),
                                   TIMED_OP(DC_HTP_VECTOR, FENCE1, 6, 8)};
    const dc_barrier_position *position =
        &find_positions(*state, TWO_FENCES, ops, DC_ARRAY_SIZE(ops))[1];
    assert_int_equal(position->first_pause_op, DC_NONE);
    assert_near(position->start_s, 3, 0);
    assert_near(position->pause_work_s, 0, 0);
    assert_near(position->idle_s, 3, 0);
}

/* The vector ops overlap each other and the tiles at random. */
static void test_idle_time_equals_count_of_idle_time_slots(void **state)
{
    enum { OP_COUNT = 40, MAX_DURATION_S = 6, SLOT_COUNT = OP_COUNT * 2 * MAX_DURATION_S };
    static const char *const tensors[] = {FENCE0, FENCE1, "a"};
    fixture *f = *state;
    while (next_seed(f, 100)) {
        timed_op ops[OP_COUNT];
        bool is_busy[DC_ARRAY_SIZE(tensors)][SLOT_COUNT] = {0};
        uint32_t vector_start_s = 0, matrix_end_s = 0;
        for (size_t i = 0; i < OP_COUNT; i++) {
            uint32_t tensor_index = dc_random_below(&f->random, DC_ARRAY_SIZE(tensors));
            bool is_tile = tensor_index == 2;
            uint32_t start_s = (is_tile ? matrix_end_s : vector_start_s) +
                               dc_random_below(&f->random, MAX_DURATION_S);
            uint32_t end_s = start_s + dc_random_below(&f->random, MAX_DURATION_S);
            if (is_tile)
                matrix_end_s = end_s;
            else
                vector_start_s = start_s;
            ops[i] = (timed_op)TIMED_OP(is_tile ? DC_HTP_MATRIX : DC_HTP_VECTOR,
                                        tensors[tensor_index], start_s, end_s);
            memset(&is_busy[tensor_index][start_s], true, end_s - start_s);
        }
        const dc_barrier_position *positions = find_positions(f, TWO_FENCES, ops, OP_COUNT);
        for (size_t barrier = 0; barrier < 2; barrier++) {
            double idle_s = 0;
            for (size_t slot = 0; slot < SLOT_COUNT; slot++)
                idle_s += is_busy[barrier][slot] && !is_busy[2][slot];
            assert_near(positions[barrier].idle_s, idle_s, 0);
        }
    }
}

/* `side` is on a parallel branch that does not depend on the barrier. */
static void test_downstream_tiles_scheduled_before_upstream_tiles_are_counted(void **state)
{
    static const char description[] = "input x; Conv x -> a; Conv a -> " ENTRY "; Min " ENTRY
                                      " -> b; Conv b -> c; Conv c -> d; Conv x -> side";
    static const struct {
        const char *tiles[6];
        size_t early_tile_count;
    } cases[] = {
        {.tiles = {"a", ENTRY, ENTRY, "c", "c", "d"}, .early_tile_count = 0},
        {.tiles = {"a", "side", ENTRY, "c", "side", "d"}, .early_tile_count = 0},
        {.tiles = {"a", ENTRY, "c", ENTRY, "c", "d"}, .early_tile_count = 1},
        {.tiles = {ENTRY, "c", "d", "side", "a", "c"}, .early_tile_count = 2},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        timed_op ops[DC_ARRAY_SIZE(cases->tiles)];
        for (uint32_t k = 0; k < DC_ARRAY_SIZE(ops); k++)
            ops[k] = (timed_op)TIMED_OP(DC_HTP_MATRIX, cases[i].tiles[k], k, k + 1);
        assert_int_equal(
            find_positions(*state, description, ops, DC_ARRAY_SIZE(ops))->early_tile_count,
            cases[i].early_tile_count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_fence_is_located_by_its_tagged_vector_ops),
        TEST(test_fence_without_pause_ops_starts_at_its_first_op),
        TEST(test_idle_time_equals_count_of_idle_time_slots),
        TEST(test_downstream_tiles_scheduled_before_upstream_tiles_are_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

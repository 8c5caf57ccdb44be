/* Graph pattern matching: a layer's constant bias, and its chain, which is a Conv with all the
 * activation nodes that the NPU's compiler fuses into it. */
#include "support.h"

#include "onnx/layers.h"

#define PREAMBLE                                                                                   \
    "input x; output y; output z; weight w float32[40,40,1,1]; weight bias float32[40];"

static void test_find_chain_requires_all_fused_nodes(void **state)
{
    static const struct {
        const char *nodes;
        size_t expected_count;
    } cases[] = {
        {"Conv t w bias -> y", 1},
        {"Conv t w bias -> c; Add c t -> y", 1},
        {"Conv t w bias -> c;weight half float32[]; Sigmoid c -> s; Mul c s -> m; Mul m half -> a;"
         "Neg a -> y",
         4},
        {"Conv t w -> y", 0},
        {"Conv t w bias -> y group=2", 0},
        {"Conv t w bias -> c; PRelu c bias -> y", 0},
        {"Conv t w bias -> c; Relu c -> r; Mul r bias -> y", 0},
        {"Conv t w bias -> c; Relu c -> r; Concat c r -> y axis=1", 0},
    };
    fixture *f = *state;
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++) {
        const dc_model *model = open_model(
            f, dc_format(f->pool, PREAMBLE "Neg x -> t; %s; Neg x -> z", cases[i].nodes));
        const dc_node *layer = &model->nodes.items[find_tensor(model, "t")->consumers.items[0]];
        size_t count = dc_layer_find_chain(model, layer).count;
        if (count != cases[i].expected_count)
            fail_at(__FILE__, __LINE__, "\"%s\" has a chain of %zu nodes; expected %zu",
                    cases[i].nodes, count, cases[i].expected_count);
    }
}

static void test_find_bias_requires_unfolded_constant(void **state)
{
    static const struct {
        const char *nodes, *expected_bias;
    } cases[] = {
        {"Conv x w bias -> p; Relu p -> y", "bias"},
        {"Conv x w bias -> p; Add p x -> y", "bias"},
        {"MatMul x w -> p; Add p bias -> y", "bias"},
        {"Conv x w -> p", ""},
        {"Conv x w x -> p", ""},
        {"Conv x x bias -> p", ""},
        {"Conv x w bias -> p; Mul p w -> y", ""},
        {"Conv x w bias -> p; BatchNormalization p w w w w -> y", ""},
        {"DequantizeLinear w w -> v; Conv x v bias -> p", ""},
        {"MatMul x w -> p; Mul p bias -> y", ""},
        {"MatMul x w -> p; Add p x -> y", ""},
        {"MatMul x w -> p; Add p bias -> y; Relu p -> z", ""},
        {"Sum x w bias -> p", ""},
    };
    fixture *f = *state;
    while (next_seed(f, DC_ARRAY_SIZE(cases))) {
        size_t index = f->seed - 1;
        const dc_model *model = open_model(
            f, dc_format(f->pool, "input x; weight w float32[1]; weight bias float32[1]; %s",
                         cases[index].nodes));
        dc_operand bias = dc_layer_find_bias(model, find_producer(model, "p"));
        assert_text(bias.tensor ? bias.tensor->name : dc_str_from_cstr(""),
                    cases[index].expected_bias);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_find_chain_requires_all_fused_nodes),
        TEST(test_find_bias_requires_unfolded_constant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

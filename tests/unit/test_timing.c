/* Tests the readers of per-layer timings from profilers. A run is one inference. QNN is Qualcomm's
 * SDK for its NPU (the HTP), and an optrace is its per-op trace. */
#include "support.h"

#include "timing/timing.h"

#include <math.h>

/* Formats each run as "START-END: name start-end ...", separated by "; ". Times are in ms, or are
 * fractions of the run if they have no unit. */
static const char *format_runs(fixture *f, const dc_timings *timings)
{
    const char *text = "";
    double scale = timings->has_seconds ? 1e3 : 1;
    for (const dc_timed_run *run = timings->runs.items;
         run < timings->runs.items + timings->runs.count; run++) {
        text = dc_format(f->pool, "%s%s%g-%g:", text, *text ? "; " : "", run->start_s * scale,
                         run->end_s * scale);
        for (const dc_timed_layer *layer = run->layers; layer < run->layers + run->layer_count;
             layer++)
            text = dc_format(f->pool, "%s %s %g-%g", text, layer->name, layer->start_s * scale,
                             layer->end_s * scale);
    }
    return text;
}

/* Replaces each ' by ", so that the fixtures need no escapes. */
static dc_str convert_quotes(fixture *f, const char *text)
{
    char *copy = dc_format(f->pool, "%s", text);
    for (char *quote = strchr(copy, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    return dc_str_from_cstr(copy);
}

static decrest_status try_read_timings(fixture *f, dc_str bytes, const char *unit,
                                       dc_timings *timings)
{
    return dc_timings_read(f->pool, write_test_file(f, "layers", bytes), unit, timings, &f->err);
}

/* Chrome trace events, with times in ms: complete, begin or end, and a stage (a range of nodes that
 * `decrest run` executes as one unit). */
#define EVENT(name, thread, ts, dur)                                                               \
    "{'name':'" name "','ph':'X','pid':1,'tid':" #thread ",'ts':" #ts "e3,'dur':" #dur "e3},\n"
#define PHASE_EVENT(phase, name, thread, ts)                                                       \
    "{'name':'" name "','ph':'" phase "','pid':'app','tid':'" thread "','ts':'" #ts "000'},"
#define STAGE(name, thread, request, ts, dur)                                                      \
    "{'name':'" name "','ph':'X','tid':" #thread ",'ts':" #ts "e3,'dur':" #dur                     \
    "e3,'args':{'request':" #request ",'first_node':'p','last_node':'q'}},"
/* An optrace event, in cycles. */
#define HTP_OP(op, pid, ts, dur)                                                                   \
    "{'name':'q::Op','ph':'X','pid':" #pid ",'ts':" #ts ",'dur':" #dur                             \
    ",'args':{'QNN Op Name':'" op "'}},"
/* Rows of the QNN provider's CSV. */
#define QNN_HEADER                                                                                 \
    "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier\n"
#define NODE_ROW(name, cycles) "0,NODE," #cycles ",CYCLES,BACKEND,SUB-EVENT," name "\n"
#define ROOT_ROW(identifier, us) "0,BACKEND," #us ",US,BACKEND,ROOT," identifier " time\n"
#define EXECUTE_ROWS(us) ROOT_ROW("Accelerator (execute)", us) ROOT_ROW("QNN (execute)", 99000)

/* Output of qnn-profile-viewer, as CSV and as text. `unit` is that of the accelerator time. */
#define VIEWER_PREAMBLE                                                                            \
    "input log file location, a.log\ntime scale, 1e-06\nepoch timestamp, 17, 86\n\nMsg "           \
    "Timestamp, "                                                                                  \
    "Message, Time, Unit of Measurement, Timing Source, Event Level, Event Identifier\n"           \
    "1,INIT,900,US,NETRUN,ROOT,null\n1,INIT,800,US,BACKEND,ROOT,Accelerator (load binary) time\n"  \
    "1,FINALIZE,70,US,BACKEND,SUB-EVENT,Graph Optimizations\n"
#define VIEWER_NODE_ROWS(a, b, unit)                                                               \
    "5,EXECUTE,9000,US,NETRUN,ROOT,Graph 0: net\n5,EXECUTE," #a "," unit ",BACKEND,SUB-EVENT,a\n"  \
    "5,EXECUTE," #b "," unit ",BACKEND,SUB-EVENT,b\n"
#define VIEWER_TIME_ROW(time, unit)                                                                \
    "5,EXECUTE," #time "," unit ",BACKEND,ROOT,Accelerator (execute) time\n"
#define VIEWER_INIT_TEXT                                                                           \
    "Log File Created: Tue Mar  4 09:00:00 2025\nInit Stats:\n---\n    NetRun: 17 us\n"            \
    "De-Init Stats:\n---\n    Backend (Accelerator (deinit) time): 8 us\n\n"
#define VIEWER_EXECUTION_TEXT(number, a, b, time)                                                  \
    "Execute Stat " #number "\n\nRPC (execute) time : 3161  us\n"                                  \
    "Accelerator (execute) time (cycles) : 4  cycles\n    a : " #a "  cycles\n    b : " #b         \
    "  cycles\nAccelerator (execute) time : " time "\nUnknown event type :   object\n\n"
#define VIEWER_SUMMARY_TEXT(statistic, a, b, time)                                                 \
    "Execute Stats (" statistic "):\n---\nTotal Inference Time:\n---\nGraph 0 (net):\n"            \
    "    NetRun: 9000 us\n    Backend (Accelerator (execute) time (cycles)): 4 cycles\n"           \
    "        a: " #a " cycles\n            Wait (Scheduler) time: 7 cycles\n"                      \
    "            Overlap (wait) time: 9 cycles\n            Resources: HVX, HMX\n        b: " #b   \
    " cycles\n    Backend (Accelerator (execute) time): " time "\n\n"
/* The QNN provider's events in ONNX Runtime's profile, for the kernel of `partition`. */
#define QNN_EVENT(name, partition, ts, dur, args)                                                  \
    "{'name':'" name "','cat':'Kernel','tid':-5,'ts':" #ts "e3,'dur':" #dur "000,'args':{" args    \
    ",'qnn_operation':'execute','parent_ort_node':'" partition "_kernel_time'}},\n"
#define QNN_EXECUTION(partition, ts, dur, a, b)                                                    \
    QNN_EVENT("a", partition, ts, 0, "'level':'SUB-EVENT','unit':'CYCLES','value':'" #a "'")       \
    QNN_EVENT("b", partition, ts, 0, "'level':'SUB-EVENT','unit':'CYCLES','value':'" #b "'")       \
    QNN_EVENT("Accelerator (execute) time", partition, ts, dur, "'level':'ROOT','unit':'US'")
#define AI_HUB_LAYER(name, unit, us, cycles)                                                       \
    "{'name':'" name "','compute_unit':'" unit "','execution_time':" #us                           \
    ",'execution_cycles':" #cycles "},"
#define AI_HUB_PROFILE(latency_us, layers)                                                         \
    "{'execution_summary':{'estimated_inference_time':" #latency_us                                \
    "},'execution_detail':[" layers "]}"

#define TWO_RUNS "1-4: a 1-2.5 b 2.5-4; 10-13: a 10-11 b 11-13"

typedef struct {
    const char *text, *expected_runs;
    dc_timing_kind expected_kind;
    const char *expected_warning; /* a substring of the warnings, or NULL if there must be none */
    const char *unit;             /* the argument `time_unit` */
} timing_example;

static const timing_example examples[] = {
    {"run,name,start (s),end "
     "(s)\n0,a,0.001,0.0025\n0,b,0.0025,0.004\n1,a,0.01,0.011\n1,b,0.011,0.013\n",
     TWO_RUNS},
    {"name,start,end\na,1,2.5\nb,2.5,4\na,10,11\nb,11,13", TWO_RUNS, .unit = "ms"},
    {"name,start_us,duration_ms\na,1000,1.5\nb,2500,1.5\na,10000,1\nb,11000,2\n", TWO_RUNS,
     .expected_warning = "own unit", .unit = "s"},
    {"\xef\xbb\xbfMy layers\r\n\r\nRUN;Layer;Start [ms];End "
     "[ms]\r\n0;'a';1;2,5\r\n;b;2,5;4\r\n;;;\r\n1;a;10;11\r\n;b;11;13\r\n",
     TWO_RUNS},
    {"end/\xc2\xb5s\tname\trun\tstart/"
     "\xc2\xb5s\r13000\tb\t1\t11000\r4000\tb\t0\t2500\r2500\ta\t0\t1000\r11000\ta\t1\t10000\r",
     TWO_RUNS},
    {"name,start,end\n,ms,ms\na,1,2.5\nb,2.5,4\nname,start,end\na,10,11\nb,11,13\na,20,21\n",
     TWO_RUNS, .expected_warning = "is incomplete"},
    {"name,start,end\n'a,''1',1 ms,2 ms\n", "1-2: a,\"1 1-2"},
    {"name,start (ms),end (ms)\na,0,1\nb,1,3\na,0,2\nb,2,3\n", "0-3: a 0-1 b 1-3; 0-3: a 0-2 b 2-3",
     DC_TIMING_RUN_RELATIVE},
    {"name,start,end\na,10,20\nb,30,50\n", "0-1: a 0-0.25 b 0.5-1", DC_TIMING_RUN_RELATIVE,
     "no unit"},
    {"name,duration (ms)\na,1\nb,2\na,3\nb,1\nTotal,7\n", "0-3: a 0-1 b 1-3; 0-4: a 0-3 b 3-4",
     DC_TIMING_DURATIONS_ONLY, "total in line 6"},
    {"op,cycles\na,1\nb,2\nb,1\n", "0-1: a 0-0.25 b 0.25-0.75 b 0.75-1", DC_TIMING_DURATIONS_ONLY,
     "Names repeat", "ms"},

    {QNN_HEADER ROOT_ROW("QNN (finalize)", 5) NODE_ROW("Input", 10) NODE_ROW("a", 30)
         NODE_ROW("b", UNKNOWN) EXECUTE_ROWS(2000) NODE_ROW("Input", 1) NODE_ROW("a", 1)
             NODE_ROW("b", 2) EXECUTE_ROWS(4000),
     "0-2: Input 0-0.5 a 0.5-2 b 2-2; 0-4: Input 0-1 a 1-2 b 2-4", DC_TIMING_DURATIONS_ONLY,
     "approximate"},
    {QNN_HEADER NODE_ROW("Input", 0) NODE_ROW("a", 5) EXECUTE_ROWS(1000) NODE_ROW("Input", 0)
         NODE_ROW("b", 1) EXECUTE_ROWS(2000),
     "0-3: Input 0-0 a 0-1 Input 1-1 b 1-3", DC_TIMING_DURATIONS_ONLY, "several graphs"},
    {QNN_HEADER NODE_ROW("a", 1) EXECUTE_ROWS(1000) ROOT_ROW("QNN (finalize)", 5) NODE_ROW("b", 1)
         EXECUTE_ROWS(2000),
     "0-2: b 0-2", DC_TIMING_DURATIONS_ONLY, "several sessions"},
    {QNN_HEADER NODE_ROW("a", 1) EXECUTE_ROWS(UNKNOWN) NODE_ROW("a", 1) EXECUTE_ROWS(2000)
         NODE_ROW("a", 1),
     "0-2: a 0-2", DC_TIMING_DURATIONS_ONLY, "no accelerator time"},

    {VIEWER_PREAMBLE VIEWER_NODE_ROWS(1, 3, "CYCLES") VIEWER_TIME_ROW(2000, "US")
         VIEWER_NODE_ROWS(1, 1, "CYCLES")
             VIEWER_TIME_ROW(4, "MS") "9,DE-INIT,80,US,BACKEND,ROOT,Accelerator (deinit) time\n",
     "0-2: a 0-0.5 b 0.5-2; 0-4: a 0-2 b 2-4", DC_TIMING_DURATIONS_ONLY, "approximate"},
    {VIEWER_PREAMBLE VIEWER_NODE_ROWS(500, 1500, "US") VIEWER_NODE_ROWS(2, 2, "MS"),
     "0-2: a 0-0.5 b 0.5-2; 0-4: a 0-2 b 2-4", DC_TIMING_DURATIONS_ONLY, "approximate"},
    /* The same nodes in cycles and in microseconds. */
    {VIEWER_PREAMBLE VIEWER_NODE_ROWS(1, 3, "CYCLES")
         VIEWER_TIME_ROW(2000, "US") "5,EXECUTE,7,US,BACKEND,SUB-EVENT,a (us)\n",
     "0-2: a 0-0.5 b 0.5-2", DC_TIMING_DURATIONS_ONLY, "cycles"},
    {VIEWER_INIT_TEXT VIEWER_SUMMARY_TEXT("Average", 1, 2, "3000 us")
         VIEWER_EXECUTION_TEXT(1, 1, 3, "2000  us") VIEWER_EXECUTION_TEXT(2, 2, 2, "4.0ms"),
     "0-2: a 0-0.5 b 0.5-2; 0-4: a 0-2 b 2-4", DC_TIMING_DURATIONS_ONLY, "approximate"},
    {VIEWER_INIT_TEXT VIEWER_SUMMARY_TEXT("Min", 1, 1, "1000 us") VIEWER_SUMMARY_TEXT(
         "Average", 1, 2, "3000 us") VIEWER_SUMMARY_TEXT("Max", 5, 2, "7000 us"),
     "0-3: a 0-1 b 1-3", DC_TIMING_DURATIONS_ONLY, "approximate"},
    {"Execute Stats (Average):\nGraph 0 (x):\n  NetRun: 9 ms\n  Backend (QnnGraph_execute): 4 ms\n"
     "    a: 1 ms\n    b: 2 ms\nGraph 1 (y):\n  NetRun: 9 ms\n    c: 1000 us\n",
     "0-4: a 0-1 b 1-3 c 3-4", DC_TIMING_DURATIONS_ONLY, "several graphs"},
    {"Execute Stat 1\nAccelerator (execute) time : 2 ms\na:OpId_1 : 1 cycles\nb:OpId_2 : 3 cycles\n"
     "Execute Stat 2\nAccelerator (execute) time : 4 ms\na:OpId_1 : 1 cycles\nb:OpId_2 : 1 "
     "cycles\n",
     "0-2: a:OpId_1 0-0.5 b:OpId_2 0.5-2; 0-4: a:OpId_1 0-2 b:OpId_2 2-4", DC_TIMING_DURATIONS_ONLY,
     "approximate"},

    /* Two overlapping runs, each with a QNN partition and a CPU node. */
    {"[" EVENT("Q_kernel_time", 1, 1, 3) EVENT("c_kernel_time", 1, 4, 4) EVENT("model_run", 1, 0, 9)
         EVENT("Q_kernel_time", 2, 5, 5) EVENT("c_kernel_time", 2, 10, 1)
             EVENT("model_run", 2, 0.5, 11) QNN_EXECUTION("Q", 1, 2, 1, 3)
                 QNN_EXECUTION("Q", 6, 4, 1, 1) QNN_EXECUTION("Q", 40, 4, 1, 1),
     "0-9: a 1-1.5 b 1.5-3 c_kernel_time 4-8; 0.5-11.5: a 6-8 b 8-10 c_kernel_time 10-11",
     .expected_warning = "outside every kernel: 1"},
    /* A Loop with its body, two concurrent runs, and a kernel with no model_run event. */
    {"[" EVENT("session_initialization", 1, 0, 1) EVENT("body_kernel_time", 1, 3, 1)
         EVENT("loop_kernel_time", 1, 2, 3) EVENT("loop_kernel_time", 2, 4, 4)
             EVENT("SequentialExecutor::Execute", 1, 1, 5) EVENT("model_run", 1, 1, 5)
                 EVENT("model_run", 2, 2, 7) EVENT("loop_kernel_time", 1, 20, 1) "{'na",
     "1-6: loop_kernel_time 2-5; 2-9: loop_kernel_time 4-8", .expected_warning = "truncated"},
    {"[" EVENT("model_run", 1, 1,
               2) "{'name':'Q_kernel_time','ts':1e3,'dur':1e3,'args':{'provider':'"
                  "QNNExecutionProvider'}}]",
     "1-3: Q_kernel_time 1-2", .expected_warning = "partition as one node"},

    {"[" EVENT("a", 1, 1, 1.5) EVENT("b", 2, 2.5, 1.5) EVENT("a", 1, 10, 1) EVENT("b", 2, 11, 2),
     TWO_RUNS},
    {"{'meta':{'traceEvents':1},'traceEvents':[" EVENT("b", 1, 11, 2) EVENT("a", 1, 10, 1)
         EVENT("op", 1, 3, 1) EVENT("b", 1, 2.5, 1.5) EVENT("a", 1, 1, 1.5) "{'ph':'M'}],'n':1}",
     TWO_RUNS, .expected_warning = "inside another layer: 1"},
    {"[" EVENT("load", 1, 0, 1) EVENT("Inference #1", 1, 1, 3) EVENT("net", 1, 1, 3)
         EVENT("a", 1, 1, 1.5) EVENT("b", 1, 2.5, 1.5) EVENT("Inference #2", 1, 10, 3)
             EVENT("a", 1, 10, 1) EVENT("b", 2, 11, 2),
     TWO_RUNS, .expected_warning = "outside every inference: 1"},
    {"[" EVENT("a", 1, 1, 1.5) EVENT("b", 1, 2.5, 1.5) EVENT("Net", 1, 1, 3) EVENT("a", 1, 10, 1)
         EVENT("b", 1, 11, 2) EVENT("Net", 1, 10, 3),
     TWO_RUNS},
    {"[" PHASE_EVENT("E", "", "cpu", 0) PHASE_EVENT("B", "a", "cpu", 1)
         PHASE_EVENT("B", "b", "gpu", 2) PHASE_EVENT("B", "op", "cpu", 2)
             PHASE_EVENT("E", "", "cpu", 3) PHASE_EVENT("E", "", "cpu", 4)
                 PHASE_EVENT("E", "b", "gpu", 6) PHASE_EVENT("B", "c", "cpu", 7),
     "1-6: a 1-4 b 2-6", .expected_warning = "never ended: 1"},
    {"[" STAGE("s0", 1, 7, 0, 2) STAGE("s0", 1, 8, 2, 2) STAGE("s1", 2, 7, 2, 3)
         EVENT("plan", 3, 1, 1) STAGE("s1", 2, 8, 5, 3),
     "0-5: s0 0-2 s1 2-5; 2-8: s0 2-4 s1 5-8"},

    {"[{'args':{'name':'x','a':['}\\'',{'ts':NaN}]}, 'name' : "
     "'a\\/\\u0062\\\\','ph':'X','ts':1e3,'dur':1000}]",
     "1-2: a/b\\ 1-2"},

    {"{'traceEvents':[" HTP_OP("a", 0, 100, 10) HTP_OP("a", 2, 0, 900) HTP_OP("b", 0, 125, 75)
         HTP_OP("a", 0, 140, 10) "{'ph':'M','pid':0}]}",
     "0-1: a 0-0.5 b 0.25-1", DC_TIMING_RUN_RELATIVE, "overlap"},

    {"{'execution_summary':{'estimated_inference_time':2000},'execution_detail':[{'name':'a','"
     "execution_time':0,'execution_cycles':1},{'name':'b','execution_time':1,'execution_cycles':3}]"
     "}",
     "0-2: a 0-0.5 b 0.5-2", DC_TIMING_DURATIONS_ONLY, "approximate"},
    {"{'execution_detail':[{'name':'a','execution_time':30},{'name':'b','execution_time':10,'"
     "execution_cycles':3}],'execution_summary':{'estimated_inference_time':4000}}",
     "0-4: a 0-3 b 3-4", DC_TIMING_DURATIONS_ONLY, "add up to 40 us"},
    {AI_HUB_PROFILE(9000, AI_HUB_LAYER("a", "CPU", 2000, 0) AI_HUB_LAYER("b", "NPU", 0, 1)
                              AI_HUB_LAYER("c", "NPU", 4000, 3) AI_HUB_LAYER("d", "GPU", 3000, 99)),
     "0-9: a 0-2 b 2-3 c 3-6 d 6-9", DC_TIMING_DURATIONS_ONLY, "approximate"},
    {AI_HUB_PROFILE(6000, AI_HUB_LAYER("a", "CPU", 2000, null) AI_HUB_LAYER("b", "NPU", 0, 1)
                              AI_HUB_LAYER("c", "NPU", 0, 3)),
     "0-6: a 0-2 b 2-3 c 3-6", DC_TIMING_DURATIONS_ONLY, "approximate"},
};

static void check_example(fixture *f, const timing_example *example, dc_str bytes)
{
    dc_timings timings;
    assert_ok(f, try_read_timings(f, bytes, example->unit, &timings));
    assert_string_equal(format_runs(f, &timings), example->expected_runs);
    assert_int_equal(timings.kind, example->expected_kind);
    const char *warnings = dc_join_strings(f->pool, DC_STRINGS(timings.warnings), " ");
    if (example->expected_warning)
        assert_contains(warnings, example->expected_warning);
    else
        assert_string_equal(warnings, "");
}

static void test_examples_are_parsed(void **state)
{
    for (size_t i = 0; i < DC_ARRAY_SIZE(examples); i++)
        check_example(*state, &examples[i], convert_quotes(*state, examples[i].text));
}

static void test_examples_are_parsed_as_utf16_with_crlf(void **state)
{
    fixture *f = *state;
    for (size_t i = 0; i < DC_ARRAY_SIZE(examples); i++) {
        if (strpbrk(examples[i].text, "\xef\xc2"))
            continue;
        dc_buffer utf16 = {.pool = f->pool};
        dc_buffer_append(&utf16, BYTES("\xff\xfe"));
        for (const char *c = convert_quotes(f, examples[i].text).data; *c; c++)
            dc_buffer_append(&utf16, *c == '\n' ? BYTES("\r\0\n\0") : (dc_str){(char[2]){*c}, 2});
        check_example(f, &examples[i], dc_buffer_get_str(&utf16));
    }
}

static void check_run_invariants(const dc_timed_run *run)
{
    assert_greater_than(run->layer_count, 0);
    assert_less_than(run->start_s, run->end_s);
    double previous_start_s = run->start_s;
    for (const dc_timed_layer *layer = run->layers; layer < run->layers + run->layer_count;
         layer++) {
        assert_at_least(layer->start_s, previous_start_s);
        assert_at_least(layer->end_s, layer->start_s);
        assert_at_most(layer->end_s, run->end_s);
        previous_start_s = layer->start_s;
    }
}

static void test_truncated_file_yields_valid_runs_or_error(void **state)
{
    fixture *f = *state;
    for (size_t i = 0; i < DC_ARRAY_SIZE(examples); i++) {
        while (next_seed(f, (uint32_t)strlen(examples[i].text))) {
            dc_timings timings;
            dc_str truncated_text = {convert_quotes(f, examples[i].text).data, f->seed - 1};
            decrest_status status = try_read_timings(f, truncated_text, "ms", &timings);
            if (status != DECREST_OK) {
                assert_fails(f, status, DECREST_BAD_INPUT, "layers:");
                continue;
            }
            assert_greater_than(timings.runs.count, 0);
            for (size_t run_index = 0; run_index < timings.runs.count; run_index++)
                check_run_invariants(&timings.runs.items[run_index]);
        }
    }
}

static void test_errors_report_cause_and_line(void **state)
{
    fixture *f = *state;
    static const char *const cases[][2] = {
        {"", "unknown format of layer timings"},
        {"time (s),current (A)\n0,1\n1,2\n", "\"current (A)\""},
        {"name,start (s),end (s)\n", "no complete inference"},
        {"name,start,end\na,0,1\nb,1,2\na,5,6\nb,6,7\n", "set options.layers_unit"},
        {"name,start (s),end\na,0,1\n", ":2: only some times have a unit"},
        {"name,duration (mA)\na,1.5\n", "is in A"},
        {"name,start (s),end (s)\na,0,1\nb,3,2\n", ":3: the layer ends before it starts"},
        {"name,start (s),end (s)\na,0,1\n,1,2\n", ":3: the layer has no name"},
        {"name,start (s),end (s)\na,0,1\nb,1,soon\nc,2,3\n", ":3: column 3"},
        {"name,duration (s)\na,\nb,1.5\nc,2.5\n", "fill"},
        {"name,duration (s)\na,1.5\nb,1\na,1\nc,1\n", "add a column named \"run\""},
        {"name,duration\na,1e300\n", "invalid time range"},
        {"name,start (s),end (s)\na,1750000000000,1750000000005\n", "too large for a time"},
        {QNN_HEADER EXECUTE_ROWS(5), "profiling_level=detailed"},
        {QNN_HEADER EXECUTE_ROWS(5) NODE_ROW("a", many) EXECUTE_ROWS(5),
         ":4: the value of \"a\" is \"many\""},
        {VIEWER_EXECUTION_TEXT(1, 1, -3, "5 us"), ":6: the value of \"b\""},
        {VIEWER_EXECUTION_TEXT(1, 500, 1.100, "5 us"), "no thousands separator"},
        {"# job 7\n{'execution_detail':[]}", "remove the text before"},
        {VIEWER_EXECUTION_TEXT(1, 1, 3, "20"), "use the complete file"},
        {VIEWER_INIT_TEXT "Execute Stats (Average):\n NetRun: 5 us\n", "profiling_level=detailed"},
        {"name,start cycle,duration (ms)\na,0,1\n", ":2: only some times are in cycles"},
        {"name,time (s)\na,1\nb,2\nc,4\nd,5\ne,7\nf,8\n", "may be a timestamp"},
        {"[" EVENT("a", 1, 0, 1) "{'ph':'X','ts':oops}," EVENT("b", 1, 1, 1), ":2: invalid JSON"},
        {"[" EVENT("a", 1, 0, 1) "{'ph':'X'}]", ":2: the event's \"ts\""},
        {"[{} {}]", "expected a comma"},
        {"[{'a' 1}]", "expected a colon"},
        {"[{a:1}]", "expected a quoted key"},
        {"[{'args':{'a':'b}},\n" EVENT("a", 1, 0, 1), ":1: invalid JSON: expected a closing quote"},
        {"[" EVENT("a\\q", 1, 0, 1), ":1: invalid JSON: invalid escape"},
        {"{'traceEvents':[" HTP_OP("a", 0, 1, 1) HTP_OP("a", 0, 1e308, 1e308) "]}",
         "invalid time range"},
        {"[" EVENT("a", 1, 5, -1), "invalid time range"},
        {"[" PHASE_EVENT("B", "a", "t", 2) PHASE_EVENT("E", "a", "t", 1),
         "is before its begin event"},
        {"# mine\n[" EVENT("a", 1, 0, 1), "remove the text before"},
        {"{'a':[1]}", "no array \"traceEvents\""},
        {"{'traceEvents':[" HTP_OP("a", 0, 1, 1), "truncated"},
        {"{'execution_detail':[{'name':'a'}]}", "execution_time"},
        {"{'header':{'artifact_type':'QHAS'}}", "chrometrace.json"},
        {"==== Run Order ====\n[node type]\t[avg ms]\n", "name,duration (ms)"},
    };
    dc_timings timings;
    for (size_t i = 0; i < DC_ARRAY_SIZE(cases); i++)
        assert_fails(f, try_read_timings(f, convert_quotes(f, cases[i][0]), NULL, &timings),
                     DECREST_BAD_INPUT, cases[i][1]);
    assert_fails(f, try_read_timings(f, BYTES(""), "mA", &timings), DECREST_BAD_ARGUMENT,
                 "options.layers_unit is \"mA\"; expected a unit of time");
}

/* Skips the test if the sample files, which are outside the repository, are absent. */
static dc_timings read_sample_file(fixture *f, const char *name)
{
    const char *path = dc_format(f->pool, "%s/../../../shared/samples/%s",
                                 dc_path_get_dirname(f->pool, __FILE__), name);
    if (!dc_path_exists(path))
        skip();
    dc_timings timings;
    assert_ok(f, dc_timings_read(f->pool, path, NULL, &timings, &f->err));
    return timings;
}

/* Returns end_s - start_s as an integer multiple of `unit_s`. */
static long long round_duration(double unit_s, double start_s, double end_s)
{
    return llround((end_s - start_s) / unit_s);
}

static void test_real_qnn_csv_matches_expected_values(void **state)
{
    static const struct {
        double total_cycles, duration_us, max_layer_cycles;
    } expected[] = {{3755250, 1359, 671293},
                    {3422548, 982, 657509},
                    {3391653, 970, 655057},
                    {3357073, 949, 654248},
                    {3351217, 945, 657767}};
    dc_timings timings = read_sample_file(*state, "profiles/ort_qnn_resnet50.csv");
    assert_int_equal(timings.runs.count, DC_ARRAY_SIZE(expected));
    for (size_t run_index = 0; run_index < DC_ARRAY_SIZE(expected); run_index++) {
        const dc_timed_run *run = &timings.runs.items[run_index];
        const dc_timed_layer *longest_layer = run->layers;
        size_t zero_duration_count = 0;
        for (const dc_timed_layer *layer = run->layers; layer < run->layers + run->layer_count;
             layer++) {
            longest_layer =
                layer->end_s - layer->start_s > longest_layer->end_s - longest_layer->start_s
                    ? layer
                    : longest_layer;
            zero_duration_count += layer->end_s == layer->start_s;
        }
        assert_int_equal(run->layer_count, 79);
        assert_int_equal(zero_duration_count, 2);
        assert_int_equal(round_duration(1e-6, run->start_s, run->end_s),
                         expected[run_index].duration_us);
        assert_int_equal(round_duration(run->end_s / expected[run_index].total_cycles,
                                        longest_layer->start_s, longest_layer->end_s),
                         expected[run_index].max_layer_cycles);
        assert_string_equal(
            longest_layer->name,
            "/resnet/embedder/embedder/convolution/Conv_token_1_2:OpId_24 (cycles)");
    }
}

static void test_real_ort_profile_matches_expected_values(void **state)
{
    static const int expected_durations_us[] = {736, 47, 33};
    dc_timings timings = read_sample_file(*state, "profiles/ort_cpu_tiny_qdq.json");
    long long total_layer_us = 0;
    assert_int_equal(timings.runs.count, DC_ARRAY_SIZE(expected_durations_us));
    for (size_t run_index = 0; run_index < DC_ARRAY_SIZE(expected_durations_us); run_index++) {
        const dc_timed_run *run = &timings.runs.items[run_index];
        assert_int_equal(round_duration(1e-6, run->start_s, run->end_s),
                         expected_durations_us[run_index]);
        assert_int_equal(run->layer_count, 6);
        for (size_t i = 0; i < run->layer_count; i++)
            total_layer_us += round_duration(1e-6, run->layers[i].start_s, run->layers[i].end_s);
    }
    assert_int_equal(total_layer_us, 713);
}

static void test_real_layer_tables_match_expected_values(void **state)
{
    fixture *f = *state;
    static const struct {
        const char *directory;
        int layer_count, first_run_ms;
    } expected[] = {
        {"efficientnet_b0_512", 22, 8264},
        {"hiera_tiny_224", 15, 8303},
        {"mobilenetv2_100_768", 23, 7166},
        {"mobilenetv4_conv_large_768", 34, 7127},
        {"mobilenetv4_hybrid_large_768", 43, 14116},
        {"mobilevit_s_512", 13, 5602},
        {"regnety_016_512", 29, 14327},
        {"resnet18_640", 14, 7733},
        {"resnet50_448", 22, 9337},
        {"vit_small_patch16_224", 15, 5844},
    };
    for (size_t i = 0; i < DC_ARRAY_SIZE(expected); i++) {
        dc_timings timings =
            read_sample_file(f, dc_format(f->pool, "h100/%s/layers.csv", expected[i].directory));
        assert_int_equal(timings.kind, DC_TIMING_ABSOLUTE);
        assert_int_equal(timings.runs.count, 3);
        assert_int_equal(timings.runs.items->layer_count, expected[i].layer_count);
        assert_int_equal(
            round_duration(1e-3, timings.runs.items->start_s, timings.runs.items->end_s),
            expected[i].first_run_ms);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_examples_are_parsed),
        TEST(test_examples_are_parsed_as_utf16_with_crlf),
        TEST(test_truncated_file_yields_valid_runs_or_error),
        TEST(test_errors_report_cause_and_line),
        TEST(test_real_qnn_csv_matches_expected_values),
        TEST(test_real_ort_profile_matches_expected_values),
        TEST(test_real_layer_tables_match_expected_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

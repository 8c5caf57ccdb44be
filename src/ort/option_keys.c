#include "ort/option_keys.h"

/* Longer keys are truncated for the distance computation. */
enum { MAX_KEY_SIZE = 96 };

/* ONNX Runtime 1.24 to 1.32, without the keys that are specific to other providers. */
const char dc_session_config_keys[] =
    "ep.context_embed_mode ep.context_enable ep.context_file_path "
    "ep.context_model_external_initializers_file_name ep.context_node_name_prefix "
    "ep.context_source_model_path ep.enable_weightless ep.enable_weightless_ep_context_nodes "
    "ep.share_ep_contexts ep.stop_share_ep_contexts mlas.disable_kleidiai "
    "mlas.enable_gemm_fastmath_arm64_bfloat16 mlas.kleidiai.conv_igemm_max_work "
    "mlas.nchwc_depthwise_sliding mlas.nchwc_pointwise_conv_max_input_channel_batch "
    "mlas.qnbit.force_fp32 mlas.use_lut_gemm "
    "optimization.constant_folding_max_output_size_in_bytes "
    "optimization.disable_specified_optimizers optimization.enable_cast_chain_elimination "
    "optimization.enable_gelu_approximation optimization.enable_memory_probe_recompute_config "
    "optimization.memory_optimizer_config optimization.minimal_build_optimizations "
    "session.allow_released_opsets_only session.collect_node_memory_stats_to_file "
    "session.compile_only session.debug_layout_transformation "
    "session.disable_aot_function_inlining session.disable_cpu_ep_fallback "
    "session.disable_double_qdq_remover session.disable_model_compile session.disable_prepacking "
    "session.disable_qdq_constant_folding session.disable_quant_qdq session.dynamic_block_base "
    "session.enable_cpu_mem_arena session.enable_dq_matmulnbits_fusion session.enable_mem_pattern "
    "session.enable_moe_expert_counting session.enable_moe_expert_statistics "
    "session.enable_profiling session.enable_quant_qdq_cleanup "
    "session.enable_saved_runtime_optimizations session.execution_mode "
    "session.external_data_loader.* session.fail_on_suboptimal_compiled_model "
    "session.force_spinning_stop session.function_expansion_byte_limit "
    "session.function_expansion_node_limit session.gqa_value_layout "
    "session.graph_optimization_level session.graph_optimizations_loop_level "
    "session.inter_op.allow_spinning session.inter_op.spin_backoff_max "
    "session.inter_op.spin_duration_us session.inter_op_num_threads "
    "session.intra_op.allow_spinning session.intra_op.spin_backoff_max "
    "session.intra_op.spin_duration_us session.intra_op_num_threads "
    "session.intra_op_thread_affinities session.kernel_dispatch_policy "
    "session.layer_assignment_settings session.load_model_format session.log_id "
    "session.log_severity_level session.log_verbosity_level session.max_shape_override "
    "session.model_external_initializers_file_folder_path session.moe.offload.* "
    "session.moe_expert_counter_alpha session.moe_expert_counter_beta "
    "session.moe_expert_counter_state_file session.name_based_layer_assignment "
    "session.node_partition_config_file session.optimized_model_external_initializers_file_name "
    "session.optimized_model_external_initializers_min_size_in_bytes "
    "session.optimized_model_filepath session.prepack.enable_parallel "
    "session.qdq_matmulnbits_accuracy_level session.qdq_matmulnbits_block_size "
    "session.qdqisint8allowed session.record_ep_graph_assignment_info "
    "session.resource_cuda_partitioning_settings "
    "session.save_external_prepacked_constant_initializers session.save_model_format "
    "session.set_denormal_as_zero session.strict_shape_type_inference "
    "session.strict_workspace_verification session.use_deterministic_compute "
    "session.use_device_allocator_for_initializers session.use_env_allocators "
    "session.use_external_initializer_file_buffers_directly session.use_memory_mapped_ort_model "
    "session.use_ort_model_bytes_directly session.use_ort_model_bytes_for_initializers "
    "session.use_per_session_threads session.x64quantprecision";

/* onnxruntime-ep-webgpu 0.5 and 0.6. */
const char dc_webgpu_option_keys[] =
    "adapterIndex dawnBackendType dawnProcTable defaultBufferCacheMode deviceId "
    "enableGraphCapture enableInt64 enableMatmulFp32Accumulation enablePIXCapture "
    "enableRobustness forceCpuNodeNames kvCacheQuantizationBits maxNumPendingDispatches "
    "maxStorageBufferBindingSize maxStorageBuffersPerShaderStage multiRotaryCacheConcatOffset "
    "powerPreference preferredLayout preserveDevice queryResolveBufferCacheMode "
    "sessionBufferPoolGenerations storageBufferCacheMode uniformBufferCacheMode validationMode "
    "webgpuDevice webgpuInstance weightLoadAcceleration";

/* onnxruntime-qnn 2.9.0. */
const char dc_qnn_option_keys[] =
    "backend_path backend_type device_id disable_file_mapped_weights dump_json_qnn_graph "
    "dump_qnn_ep_input_graph dump_qnn_ep_input_graph_dir dump_qnn_ir_dlc dump_qnn_ir_dlc_dir "
    "enable_block_quant_weight_optimization enable_dx12_shared_memory_allocator "
    "enable_framework_op_trace enable_htp_cross_device_prepare enable_htp_fp16_clamp_overflow "
    "enable_htp_fp16_precision enable_htp_graph_splitting enable_htp_matmul_lut "
    "enable_htp_monolithic_lstm enable_htp_prepare_and_load enable_htp_prepare_only "
    "enable_htp_shared_memory_allocator enable_htp_spill_fill_buffer "
    "enable_vtcm_backup_buffer_sharing extended_udma framework_op_trace_dir genie_log_level "
    "htp_arch htp_bf16_enable htp_context_init_acceleration "
    "htp_graph_finalization_optimization_mode htp_graph_splitting_num_prepare_threads "
    "htp_num_cores htp_performance_mode htp_reused_io_limit_mb htp_share_resource_optimization "
    "json_qnn_graph_dir num_graph_prepare_threads offload_graph_io_quantization op_affinity "
    "op_packages profiling_file_path profiling_level qnn_context_priority qnn_ir_backend_path "
    "qnn_saver_path rpc_control_latency skip_backend_op_validation skip_qnn_version_check "
    "soc_model use_native_matmul vtcm_mb";

bool dc_option_key_is_known(dc_str key, const char *known_keys)
{
    for (dc_str remaining = dc_str_from_cstr(known_keys); remaining.size;) {
        dc_str pattern = dc_str_consume_token(&remaining, ' ');
        bool is_prefix = pattern.data[pattern.size - 1] == '*' && key.size >= pattern.size;
        if (is_prefix ? memcmp(key.data, pattern.data, pattern.size - 1) == 0
                      : dc_str_equal(key, pattern))
            return true;
    }
    return false;
}

static size_t get_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

size_t dc_option_key_compute_distance(dc_str key, dc_str candidate)
{
    size_t row[MAX_KEY_SIZE + 1], size = get_min(key.size, MAX_KEY_SIZE);
    for (size_t k = 0; k <= size; k++)
        row[k] = k;
    for (size_t i = 0; i < candidate.size; i++) {
        size_t diagonal = row[0];
        row[0] = i + 1;
        for (size_t k = 1; k <= size; k++) {
            size_t substitution = diagonal + (key.data[k - 1] != candidate.data[i]);
            diagonal = row[k];
            row[k] = get_min(substitution, get_min(row[k], row[k - 1]) + 1);
        }
    }
    return row[size];
}

dc_str dc_option_key_find_nearest(dc_str key, const char *known_keys)
{
    dc_str nearest_key = {0};
    size_t min_distance = SIZE_MAX;
    for (dc_str remaining = dc_str_from_cstr(known_keys); remaining.size;) {
        dc_str candidate = dc_str_consume_token(&remaining, ' ');
        size_t distance = dc_option_key_compute_distance(key, candidate);
        if (distance < min_distance) {
            min_distance = distance;
            nearest_key = candidate;
        }
    }
    return nearest_key;
}

bool dc_qnn_option_names_file(const char *option)
{
    dc_str text = dc_str_from_cstr(option), value = text, key = dc_str_consume_token(&value, '=');
    return dc_str_contains(text, "/") || dc_str_contains(text, "\\") ||
           dc_str_contains(value, "..") || dc_str_contains(value, ".so") ||
           dc_str_contains(key, "path") || dc_str_contains(key, "_dir") ||
           dc_str_contains(key, "package") || dc_str_equal_cstr(key, "op_affinity");
}

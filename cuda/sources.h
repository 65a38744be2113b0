/* The files of cuda/kernels/, each as a string. The build writes their definitions. */
#ifndef CUDA_SOURCES_H
#define CUDA_SOURCES_H

extern const char source_of_adam[], source_of_arguments[], source_of_attention[];
extern const char source_of_attention_decode[], source_of_attention_gradient[];
extern const char source_of_attention_head[], source_of_attention_tiles[], source_of_batch[];
extern const char source_of_copy[], source_of_cross_entropy[], source_of_depthwise[];
extern const char source_of_fourier[], source_of_gather[], source_of_iota_random[];
extern const char source_of_labels[], source_of_matmul[], source_of_norm[];
extern const char source_of_norm_gradient[], source_of_packs[], source_of_partial_sums[];
extern const char source_of_pointwise[], source_of_pointwise_math[], source_of_product_lines[];
extern const char source_of_program[], source_of_recurrent[], source_of_recurrent_cell[];
extern const char source_of_recurrent_gradient[], source_of_reduce[], source_of_rows[];
extern const char source_of_scan[], source_of_scatter[], source_of_scatter_targets[];
extern const char source_of_sizes[], source_of_softmax[], source_of_softmax_gradient[];
extern const char source_of_sort[], source_of_sort_indices[], source_of_sort_keys[];
extern const char source_of_tensor_cores[], source_of_thin_product[], source_of_threads[];
extern const char source_of_tiled_product[], source_of_tiles[], source_of_types[];
extern const char source_of_window[];

#endif

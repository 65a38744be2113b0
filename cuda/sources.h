/* The files of cuda/kernels/, each as a string. The build writes their definitions. */
#ifndef CUDA_SOURCES_H
#define CUDA_SOURCES_H

extern const char source_of_adam[], source_of_arguments[], source_of_attention[];
extern const char source_of_attention_decode[], source_of_attention_gradient[];
extern const char source_of_attention_head[], source_of_attention_tiles[], source_of_batch[];
extern const char source_of_copy[], source_of_cross_entropy[], source_of_depthwise[];
extern const char source_of_fourier[], source_of_gather[], source_of_iota_random[];
extern const char source_of_labels[], source_of_matmul[], source_of_norm[];
extern const char source_of_norm_gradient[], source_of_packs[], source_of_pointwise[];
extern const char source_of_pointwise_math[], source_of_product_lines[], source_of_program[];
extern const char source_of_recurrent[], source_of_recurrent_cell[], source_of_recurrent_gradient[];
extern const char source_of_reduce[], source_of_rows[], source_of_scan[], source_of_scatter[];
extern const char source_of_scatter_targets[], source_of_sizes[], source_of_softmax[];
extern const char source_of_softmax_gradient[], source_of_sort[], source_of_sort_indices[];
extern const char source_of_sort_keys[], source_of_tensor_cores[], source_of_thin_product[];
extern const char source_of_threads[], source_of_tiled_product[], source_of_tiles[];
extern const char source_of_types[], source_of_window[];

#endif

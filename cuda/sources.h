/* The files of cuda/kernels/, each as a string. The build writes their definitions. */
#ifndef CUDA_SOURCES_H
#define CUDA_SOURCES_H

extern const char source_of_arguments[], source_of_types[], source_of_threads[];
extern const char source_of_pointwise_math[], source_of_pointwise[], source_of_sizes[];
extern const char source_of_iota_random[], source_of_reduce[], source_of_softmax_norm[];
extern const char source_of_attention[], source_of_matmul[], source_of_window[];
extern const char source_of_gather[], source_of_labels[], source_of_scatter_targets[];
extern const char source_of_sort[], source_of_scatter[];
extern const char source_of_scan[], source_of_sort_keys[], source_of_sort_indices[];
extern const char source_of_fourier[];

#endif

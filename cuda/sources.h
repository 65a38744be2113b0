/* The files of cuda/kernels/, each as a string. The build writes their definitions. */
#ifndef CUDA_SOURCES_H
#define CUDA_SOURCES_H

extern const char source_of_arguments[], source_of_elements[], source_of_threads[];
extern const char source_of_vocabulary[], source_of_chain[], source_of_literal[];
extern const char source_of_sequence[], source_of_reduce[], source_of_rows[];
extern const char source_of_attention[], source_of_matmul[], source_of_window[];
extern const char source_of_gather[], source_of_labels[], source_of_picks[];
extern const char source_of_sort[], source_of_scatter[];
extern const char source_of_cumulative[], source_of_keys[], source_of_order[];
extern const char source_of_fourier[];

#endif

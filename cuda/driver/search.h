/* Finds NVIDIA's libraries, which are never linked. What is opened stays open. */
#ifndef CUDA_DRIVER_SEARCH_H
#define CUDA_DRIVER_SEARCH_H

/* The user's folders, separated by colons. If it is set, the toolkit is sought nowhere else. */
#define SEARCH_VARIABLE "ONNXRUN_CUDA_PATH"

/* Each returns a handle for library_bind(), or NULL and sets the thread's message to why. */
void *search_driver(void);
void *search_toolkit(const char *file);

#endif

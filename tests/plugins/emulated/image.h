// A launch as one run of bytes, which the plugin writes and the runner hands back.
#pragma once

#include <stdint.h>

/// The image starts with this. Every place is an offset into the image.
typedef struct Header {
  int64_t library, library_bytes;
  int64_t buffers, buffer_count;  ///< A list of places.
  int64_t symbols, status;
  int64_t scratch, scratch_bytes;
  int64_t tasks, workers;
} Header;

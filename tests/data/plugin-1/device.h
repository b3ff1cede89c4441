// What the files of this plugin share.
#pragma once

#include "plugin.h"

#define DEVICE_NAME "first"

/// What the engine offers: `fail` and `run_compiler`.
extern const graft_host* host;
/// The way in which this device computes.
extern const graft_provider provider;

/// A buffer as the chip's kernels address it. Null for a null buffer.
char* address_of(graft_buffer buffer);

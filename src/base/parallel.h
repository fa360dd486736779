#pragma once

#include <cstddef>
#include <functional>

#include "base/callbacks.h"

namespace clove {

// Runs task(0) to task(count - 1) on at most `most_threads` threads, the caller's among them.
// `progress` is called on the caller's thread. The first exception stops the rest and is thrown again here.
void parallel_for(size_t count, size_t most_threads, const std::function<void(size_t)>& task, const Progress& progress);

}  // namespace clove

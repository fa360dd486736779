#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace clove {

enum class LogLevel { detail, notice };

// Receives one line, without its newline. The library prints nothing by itself.
using Log = std::function<void(LogLevel, std::string_view)>;

// Told how much of a long job is done. It may throw to stop the job.
using Progress = std::function<void(uint64_t done, uint64_t total)>;

inline void ignore_log(LogLevel /*level*/, std::string_view /*line*/) {}
inline void ignore_progress(uint64_t /*done*/, uint64_t /*total*/) {}

}  // namespace clove

#include "opencl/backend.h"

#include <algorithm>
#include <bit>
#include <map>

#include "base/error.h"
#include "opencl/host_tables.h"
#include "opencl/lowering.h"
#include "opencl/pick_queue.h"
#include "opencl/vendor_dot.h"

namespace clove::opencl {
namespace {

using steps::Column;
using steps::Role;

enum class Part { whole, body, tail, sampling };

struct PlanKey {
  Part part;
  Role role;
  uint32_t columns;

  auto operator<=>(const PlanKey&) const = default;  // NOLINT(modernize-use-nullptr): a false report
};

// Each power of two of columns has its own plan, for prompts from this one up.
constexpr uint32_t kNarrowestPrefill = 32;

// The most columns, as a power of two, for which the values that batches pass between layers fit in the arena. A
// third of it is left for constants and logits.
uint32_t columns_that_fit(const steps::Model& model, uint64_t largest_buffer) {
  size_t bytes = 0;
  for (const uint32_t width : model.widths) bytes += column_bytes(width);
  bytes -= column_bytes(model.vocabulary());
  size_t pairs = 1;
  for (const steps::Step& step : model.steps) {
    const auto* projection = std::get_if<steps::Projection>(&step.operation);
    if (projection == nullptr || !projection->fans(steps::Fan::in)) continue;
    pairs = std::max(pairs, projection->routing->used * column_bytes(model.widths[step.output()]));
  }
  // A value's encodings take up to twice its plain size, but only the narrow stream needs all forms.
  bytes += pairs + 2 * column_bytes(model.widths.front());
  return std::bit_floor(static_cast<uint32_t>(largest_buffer / 3 * 2 / bytes));
}

steps::Capacity settle(const steps::Model& model, steps::Capacity asked, const DeviceProfile& profile,
                       const Tuning& tuning) {
  const uint32_t fitting = columns_that_fit(model, profile.largest_buffer);
  asked.micro_batch = std::min(asked.micro_batch == 0 ? tuning.micro_batch : asked.micro_batch,
                               std::max(fitting, steps::kWidestDecode));
  asked.context = KvCache::longest_context(model, asked, profile.largest_buffer);
  asked.context = std::min<uint64_t>(asked.context, profile.largest_buffer / sizeof(steps::Token) / asked.sequences);
  asked.micro_batch = std::min(asked.micro_batch, asked.context);
  return asked;
}

class OpenClBackend final : public steps::Backend {
 public:
  OpenClBackend(const steps::Model& model, const BackendOptions& options, const Progress& progress)
      : model_(model),
        carried_(model.carried_values()),
        log_(options.log),
        device_(options.profile, options.times_steps),
        tuning_(limit_groups(options.tuning.value_or(default_tuning(options.profile)), options.profile.largest_group)),
        capacity_(settle(model, options.capacity, options.profile, tuning_)),
        programs_(device_, options.cache_folder, options.log),
        arena_(device_),
        weights_(device_, arena_, model, tuning_.looks_up_on_host, progress),
        host_tables_(model, weights_),
        cache_(device_, arena_, model, capacity_),
        workspace_(device_, arena_, model.widths.size()),
        picks_(device_),
        draws_(capacity_.sequences) {
    if (options.times_steps) stopwatch_.emplace();
    workspace_.columns.reserve(std::max(capacity_.micro_batch, steps::kWidestDecode) * sizeof(DeviceColumn));
    workspace_.history.reserve(size_t{capacity_.sequences} * capacity_.context * sizeof(steps::Token));
    workspace_.picks.reserve(steps::kWidestDecode * sizeof(steps::Token));
    reserve_samplings(workspace_, capacity_.sequences);
  }

  [[nodiscard]] std::string device_name() const override { return device_.profile().name; }
  [[nodiscard]] uint64_t memory_in_use() const override { return device_.memory_in_use(); }
  [[nodiscard]] steps::Capacity capacity() const override { return capacity_; }

  void prepare(Role role, uint32_t columns, const Progress& progress) override {
    if (role == Role::decode && columns == 1) {
      plan(key(Part::whole, role, 1), progress);
    } else {
      plan(key(Part::body, role, columns), progress);
      plan(key(Part::tail, Role::decode, 1), progress);
    }
    plan(key(Part::sampling, Role::decode, 1), progress);
  }

  void map_page(steps::Pool pool, uint32_t sequence, uint32_t index, uint32_t page) override {
    cache_.pool(pool).map_page(sequence, index, page);
  }

  void set_sampling(uint32_t sequence, const steps::Sampling& sampling) override {
    draws_.at(sequence) = sampling.temperature > 0;
    write_sampling(workspace_, sequence, sampling, model_.vocabulary());
  }

  void absorb(Role role, std::span<const Column> columns) override {
    run(Part::body, role, send(role, columns));
    device_.flush();
  }

  void read_logits(Role role, std::span<const Column> columns, size_t first_wanted,
                   const steps::LogitsReader& read) override {
    if (role == Role::decode) {
      run(Part::whole, role, send(role, columns));
      return read_rows(first_wanted, columns.size(), read);
    }
    absorb(role, columns);
    // A few columns at a time, since all their logits would outweigh every other buffer.
    const bool tiled = columns.size() - first_wanted > 1 &&
                       kNarrowestPrefill * column_bytes(model_.vocabulary()) <= device_.profile().largest_buffer / 4;
    const size_t at_once = tiled ? kNarrowestPrefill : 1;
    for (size_t first = first_wanted / at_once * at_once; first < columns.size(); first += at_once) {
      const auto count = static_cast<uint32_t>(std::min(at_once, columns.size() - first));
      run_tail(tiled ? Role::prefill : Role::decode, first, columns.subspan(first, count));
      read_rows(std::max(first, first_wanted) - first, count, read);
    }
  }

  void pick_each(std::span<const Column> columns) override {
    shape_ = send(Role::decode, columns);
    run(Part::whole, Role::decode, shape_);
    sample();
  }

  void pick(Role role, std::span<const Column> columns) override {
    if (role == Role::decode && columns.size() == 1) return pick_each(columns);
    absorb(role, columns);
    shape_ = run_tail(Role::decode, columns.size() - 1, columns.last(1));
    sample();
  }

  void pick_again() override {
    if (shape_.columns != 1 || shape_.deepest + 1 >= capacity_.context) throw std::logic_error("no token can follow");
    ++shape_.deepest;
    if (!host_tables_.empty()) staged_.front().token = std::max(picks_.newest(), 0);
    run(Part::whole, Role::decode, shape_);
    sample();
  }

  std::span<const steps::Token> take_picks() override { return picks_.pop(); }

  void finish() override {
    device_.finish();
    picks_.clear();
  }

  std::vector<steps::StepTime> take_step_times() override {
    return stopwatch_ ? stopwatch_->take() : std::vector<steps::StepTime>();
  }

 private:
  static PlanKey key(Part part, Role role, uint32_t columns) {
    return {part, role, std::bit_ceil(std::max(columns, role == Role::prefill ? kNarrowestPrefill : 1))};
  }

  std::vector<Launch> lower(const PlanKey& wanted) {
    Lowering lowering({model_, capacity_, device_, tuning_, weights_, cache_, workspace_}, wanted.role, wanted.columns);
    if (wanted.part == Part::sampling) {
      lowering.add_sampling();
    } else {
      lowering.add_steps(wanted.part == Part::tail ? model_.tail : 0,
                         wanted.part == Part::body ? model_.tail : model_.steps.size());
    }
    arena_.settle();
    return lowering.take();
  }

  // A built kernel may allow smaller groups than its device does. Then all plans start again with smaller ones, so
  // that batches of every width still add in one order.
  Plan& plan(const PlanKey& wanted, const Progress& progress) {
    while (!plans_.contains(wanted)) {
      Plan made(lower(wanted), programs_, progress);
      if (made.fits(device_.profile())) {
        plans_.emplace(wanted, std::move(made));
        break;
      }
      if (tuning_.largest_group <= kSmallestGroup) {
        fail("{} cannot run this model's kernels in groups of any size: use another --device", device_name());
      }
      tuning_ = limit_groups(tuning_, tuning_.largest_group / 2);
      log_(LogLevel::detail, fmt::format("a kernel was too large: using groups of {} at most", tuning_.largest_group));
      plans_.clear();
    }
    return plans_.at(wanted);
  }

  void run(Part part, Role role, const BatchShape& shape) {
    const uint32_t launches_per_flush = role == Role::decode ? tuning_.decode_flush : tuning_.prefill_flush;
    Plan& wanted = plan(key(part, role, shape.columns), ignore_progress);
    if (part == Part::whole || part == Part::body) host_tables_.look_up(staged_, workspace_);
    wanted.enqueue(device_, shape, launches_per_flush, stopwatch_ ? &*stopwatch_ : nullptr);
  }

  // Runs the tail on the last batch's columns from `first`, which is zero or their count at least.
  BatchShape run_tail(Role role, size_t first, std::span<const Column> columns) {
    for (const steps::Value value : carried_) {
      const size_t bytes = column_bytes(model_.widths[value]);
      if (first > 0) workspace_.values[value].plain.move(first * bytes, 0, columns.size() * bytes);
    }
    const BatchShape shape = send(role, columns);
    run(Part::tail, role, shape);
    return shape;
  }

  void sample() {
    run(Part::sampling, Role::decode, shape_);
    picks_.push(workspace_.picks, shape_.columns);
  }

  void read_rows(size_t first, size_t end, const steps::LogitsReader& read) {
    std::vector<float> row(model_.vocabulary());
    for (size_t column = first; column < end; ++column) {
      workspace_.values[model_.steps.back().output()].plain.read(column * column_bytes(model_.vocabulary()), row.data(),
                                                                 row.size() * sizeof(float));
      read(row);
    }
  }

  // Kernels trust the columns, so they are checked here.
  BatchShape send(Role role, std::span<const Column> columns) {
    if (columns.empty() || columns.size() > (role == Role::decode ? steps::kWidestDecode : capacity_.micro_batch)) {
      throw std::logic_error("a batch is empty or too wide");
    }
    const uint32_t tokens = std::get<steps::Embedding>(model_.steps.front().operation).table.rows;
    BatchShape shape = {static_cast<uint32_t>(columns.size())};
    staged_.clear();
    for (const Column& column : columns) {
      if (static_cast<uint32_t>(column.token) >= tokens) {
        fail("token {} is not in the model's vocabulary: use ids from 0 to {}", column.token, tokens - 1);
      }
      if (column.position >= capacity_.context) throw std::logic_error("a token lies past the context");
      shape.deepest = std::max(shape.deepest, column.position);
      shape.draws |= draws_.at(column.sequence);
      staged_.push_back({column.token, column.position, column.sequence, shape.columns});
    }
    if (columns.size() == 1) {
      workspace_.columns.store(0, staged_.data(), sizeof(DeviceColumn));
    } else {
      workspace_.columns.write(0, staged_.data(), staged_.size() * sizeof(DeviceColumn));
    }
    return shape;
  }

  const steps::Model& model_;
  std::vector<steps::Value> carried_;
  Log log_;
  Device device_;
  Tuning tuning_;
  steps::Capacity capacity_;
  Programs programs_;
  Arena arena_;
  Weights weights_;
  HostTables host_tables_;
  KvCache cache_;
  Workspace workspace_;
  PickQueue picks_;
  std::map<PlanKey, Plan> plans_;
  std::optional<Stopwatch> stopwatch_;
  std::vector<bool> draws_;  // for each sequence
  std::vector<DeviceColumn> staged_;
  BatchShape shape_;  // of the last batch that picked
};

}  // namespace

std::unique_ptr<steps::Backend> load_model(const steps::Model& model, const BackendOptions& options,
                                           const Progress& progress) {
  BackendOptions tried = options;
  tried.profile.capabilities.dot = working_dot(options);
  return std::make_unique<OpenClBackend>(model, tried, progress);
}

}  // namespace clove::opencl

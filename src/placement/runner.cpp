#include "placement/runner.h"

#include <algorithm>
#include <deque>
#include <functional>

#include "placement/routes.h"

namespace clove::placement {
namespace {

using steps::Column;
using steps::Role;
using steps::StepRange;
using steps::Token;
using Columns = std::span<const Column>;

bool is_opening(Role role, uint32_t deepest) { return role == Role::decode && deepest < steps::kWidestDecode; }

class Runner final : public steps::Backend {
 public:
  Runner(const steps::Model& model, Placement placement, const steps::Capacity& capacity, Processors processors,
         Log log)
      : model_(model),
        capacity_(capacity),
        whole_{0, model.steps.size()},
        body_{0, model.tail},
        tail_{model.tail, model.steps.size()},
        carried_(model.values_taken_over(tail_.first, tail_.end)),
        processors_(std::move(processors)),
        handover_(model, processors_),
        routes_(model, std::move(placement), processors_, std::move(log)) {}

  [[nodiscard]] std::string device_name() const override {
    BySide<std::string> names;
    for (const Side side : kSides) names[side] = processors_[side] ? processors_[side]->name() : "";
    return describe(model_, routes_.placement(), names);
  }

  [[nodiscard]] uint64_t memory_in_use() const override {
    return processors_[processors_.gpu ? Side::gpu : Side::cpu]->memory_in_use();
  }
  [[nodiscard]] steps::Capacity capacity() const override { return capacity_; }

  void prepare(Role role, uint32_t columns, uint32_t position, const Progress& progress) override {
    const bool whole = role == Role::decode && columns == 1;
    if (!whole)
      routes_.find({role, columns, position, false, is_opening(role, position + columns - 1)}, body_, progress);
    routes_.find({Role::decode, 1, position, true}, whole ? whole_ : tail_, progress);
  }

  void prepare_all(const Progress& progress) override {
    std::vector<std::pair<Batch, StepRange>> all;
    for (const uint32_t position : routes_.zone_starts()) {
      for (uint32_t columns = 1; columns <= steps::kWidestDecode; columns *= 2) {
        all.push_back({{Role::decode, columns, position, true}, whole_});
        all.push_back({{Role::decode, columns, position}, body_});
      }
      all.push_back({{Role::decode, 1, position, true}, tail_});
    }
    for (uint32_t columns = steps::kWidestDecode; columns < capacity_.micro_batch; columns *= 2)
      all.push_back({{Role::prefill, 2 * columns, 0}, body_});
    if (capacity_.logit_rows > 1) all.push_back({{Role::prefill, capacity_.logit_rows, 0}, tail_});
    for (size_t done = 0; done < all.size(); ++done)
      routes_.find(all[done].first, all[done].second, [&](uint64_t, uint64_t) { progress(done, all.size()); });
    progress(all.size(), all.size());
  }

  bool prepare_aside(uint32_t columns, uint32_t position) override {
    return routes_.prepare_aside({Role::decode, columns, position, true}, whole_);
  }

  void map_page(steps::Pool pool, uint32_t sequence, uint32_t index, uint32_t page) override {
    handover_.map_page(pool, sequence, index, page);
  }

  void set_sampling(uint32_t sequence, const steps::Sampling& sampling) override {
    each_side([&](steps::Processor& side) { side.set_sampling(sequence, sampling); });
  }

  void absorb(Role role, Columns columns) override {
    each_zone(role, columns, [&](Columns own, size_t /*first*/) { run(role, own, body_); });
    handover_.keep_batch();
    each_side(&steps::Processor::flush);
  }

  void read_logits(Role role, Columns columns, size_t first_wanted, const steps::LogitsReader& read) override {
    const auto read_rows = [&](size_t first, size_t count) {
      for (size_t i = std::max(first, first_wanted) - first; i < count; ++i)
        read(handover_.read(model_.steps.back().output(), i));
    };
    if (role == Role::decode) {
      return each_zone(role, columns, [&](Columns own, size_t first) {
        run(role, own, whole_);
        read_rows(first, own.size());
      });
    }
    absorb(role, columns);
    const size_t at_once = columns.size() - first_wanted > 1 ? capacity_.logit_rows : 1;
    for (size_t first = first_wanted / at_once * at_once; first < columns.size(); first += at_once) {
      const size_t count = std::min(at_once, columns.size() - first);
      run_tail(at_once > 1 ? Role::prefill : Role::decode, first, columns.subspan(first, count), false);
      read_rows(first, count);
    }
  }

  void pick_each(Columns columns) override {
    each_zone(Role::decode, columns, [&](Columns own, size_t first) {
      run(Role::decode, own, whole_, true);
      if (first == 0) return;
      collect();
      std::ranges::copy(arrived_.back(), std::back_inserter(arrived_[arrived_.size() - 2]));
      arrived_.pop_back();
    });
  }

  void pick(Role role, Columns columns) override {
    if (role == Role::decode && columns.size() == 1) return pick_each(columns);
    absorb(role, columns);
    run_tail(Role::decode, last_count_ - 1, columns.last(1), true);
  }

  bool pick_again() override {
    if (last_count_ != 1 || last_.position + 1 >= capacity_.context) throw std::logic_error("no token can follow");
    const Route& route = routes_.find({Role::decode, 1, last_.position + 1, true}, whole_, ignore_progress);
    if (route.sampler != sampler_ || route.legs.size() > 1 || route.legs.front().side != sampler_ ||
        !processors_[sampler_]->advance())
      return false;
    ++last_.position;
    follow(route, {&last_, 1}, true);
    return true;
  }

  std::span<const Token> take_picks() override {
    if (arrived_.empty()) receive();
    taken_ = std::move(arrived_.front());
    arrived_.pop_front();
    return taken_;
  }

  void finish() override {
    each_side(&steps::Processor::finish);
    arrived_.clear();
    waiting_ = 0;
  }

  std::vector<steps::StepTime> take_step_times() override {
    std::vector<steps::StepTime> times;
    each_side([&](steps::Processor& side) { std::ranges::move(side.take_step_times(), std::back_inserter(times)); });
    return times;
  }

 private:
  template <typename Action>
  void each_side(Action action) {
    for (const Side side : kSides) {
      if (processors_[side]) std::invoke(action, *processors_[side]);
    }
  }

  // Kernels trust the columns, so they are checked here. A decode batch is cut where its columns' sides differ.
  template <typename Action>
  void each_zone(Role role, Columns columns, Action action) {
    if (columns.empty() || columns.size() > (role == Role::decode ? steps::kWidestDecode : capacity_.micro_batch)) {
      throw std::logic_error("a batch is empty or too wide");
    }
    const uint32_t tokens = std::get<steps::Embedding>(model_.steps.front().operation).table.rows;
    for (const Column& column : columns) {
      if (static_cast<uint32_t>(column.token) >= tokens)
        fail("token {} is not in the model's vocabulary: use ids from 0 to {}", column.token, tokens - 1);
      if (column.position >= capacity_.context) throw std::logic_error("a token lies past the context");
    }
    for (size_t first = 0, end = 1; first < columns.size(); first = end++) {
      while (end < columns.size() &&
             (role == Role::prefill || routes_.zone(columns[end].position) == routes_.zone(columns[first].position)))
        ++end;
      action(columns.subspan(first, end - first), first);
    }
  }

  void run(Role role, Columns columns, StepRange range, bool samples = false) {
    const bool opening = !samples && is_opening(role, std::ranges::max(columns, {}, &Column::position).position);
    const Batch batch = {role, static_cast<uint32_t>(columns.size()), columns.front().position, samples, opening};
    const Route& route = routes_.find(batch, range, ignore_progress);
    if (processors_.cpu) processors_.cpu->send(role, columns);
    if ((samples && route.sampler == Side::gpu) || std::ranges::contains(route.legs, Side::gpu, &Leg::side))
      processors_.gpu->send(role, columns);
    last_ = columns.back();
    last_count_ = columns.size();
    follow(route, columns, samples);
  }

  void follow(const Route& route, Columns columns, bool samples) {
    for (const Leg& leg : route.legs) {
      for (const steps::Value value : leg.inputs) handover_.bring(leg.side, value, columns.size());
      for (const size_t step : leg.attentions)
        handover_.ready_cache(leg.side, step, routes_.shares_cache(step), columns);
      processors_[leg.side]->run(leg.steps);
      for (const steps::Value value : leg.outputs) handover_.note_written(leg.side, value);
    }
    if (!samples) return;
    if (route.sampler != sampler_) collect();
    sampler_ = route.sampler;
    handover_.bring(sampler_, model_.steps.back().output(), columns.size());
    processors_[sampler_]->sample();
    ++waiting_;
  }

  // Runs the tail on the last batch's columns from `first`, which is zero or their count at least.
  void run_tail(Role role, size_t first, Columns columns, bool samples) {
    for (const steps::Value value : carried_) {
      if (first > 0) handover_.move_to_front(value, first, columns.size());
    }
    run(role, columns, tail_, samples);
  }

  void receive() {
    if (waiting_ == 0) throw std::logic_error("no picks are waiting");
    const std::span<const Token> picks = processors_[sampler_]->take_picks();
    --waiting_;
    arrived_.emplace_back(picks.begin(), picks.end());
  }

  void collect() {
    while (waiting_ > 0) receive();
  }

  const steps::Model& model_;
  steps::Capacity capacity_;
  StepRange whole_;
  StepRange body_;
  StepRange tail_;
  std::vector<steps::Value> carried_;
  Processors processors_;
  Handover handover_;
  Routes routes_;

  Column last_;  // of the last batch
  size_t last_count_ = 0;

  // Picks, oldest first: those that the host has, and those that the sampler has.
  std::deque<std::vector<Token>> arrived_;
  Side sampler_ = Side::cpu;
  size_t waiting_ = 0;
  std::vector<Token> taken_;
};

}  // namespace

std::unique_ptr<steps::Backend> make_backend(const steps::Model& model, Placement placement,
                                             const steps::Capacity& capacity, Processors processors, Log log) {
  return std::make_unique<Runner>(model, std::move(placement), capacity, std::move(processors), std::move(log));
}

}  // namespace clove::placement

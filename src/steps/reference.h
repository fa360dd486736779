// What each step means, one column at a time, in double precision and with no regard for speed.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "steps/backend.h"
#include "steps/steps.h"

namespace clove::steps::reference {

using Vector = std::vector<double>;

// The prepared keys and then the values of each position of one sequence, as the cache's formats give them back.
using Cache = std::map<uint32_t, Vector>;

// `values` has an entry for each Value of the model. `cache` is the one that this step uses for the column's sequence:
// its owner adds the column to it, and drops what lay past it.
void run(const Step& step, const Column& column, std::vector<Vector>& values, Cache& cache);

// These rows of a projection's result, before it is added to anything. Fanning out, they come for each rank in turn.
Vector project(const Projection& step, const std::vector<Vector>& values, std::span<const uint32_t> rows);

// Only adds a column to the cache of a step that has its own.
void absorb(const Attention& step, Vector input, uint32_t position, Cache& cache);

// The chance of each token. `history` is the sequence so far.
Vector chances(const Sampling& sampling, Vector logits, std::span<const Token> history);

}  // namespace clove::steps::reference

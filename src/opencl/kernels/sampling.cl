// What the two sampling stages share. The first sums up each span of SPAN logits; the second picks from the spans
// that can matter.
#include "column.cl"
#include "lanes.cl"

#define SPAN 128

// One for each sequence.
typedef struct {
  uint penalty_window;
  float repeat_penalty;
  float frequency_penalty;
  float presence_penalty;
  uint top_k;
  float top_p;
  float log_min_p;
  float temperature;
  uint seed;
  uint banned_count;
  uint banned[MOST_BANNED];
} Sampling;

typedef struct {
  float logit;
  uint token;
} Candidate;

// Each is one column's row.
typedef struct {
  global float4* logits;
  global Candidate* tops;  // the best of each span
  global float* masses;    // of each span: the sum of e^(logit - its best)
  uint vocabulary;
  uint spans;
} Logits;

// `batch` is the columns, their logits and the vocabulary's size.
#define SAMPLING_PARAMETERS \
  ARENA, uint4 batch, global const Sampling *samplings, global Candidate *tops, global float *masses
#define LOGITS_OF(column) logits_of(column, IN_ARENA(float4, batch.y), tops, masses, batch.z)

INLINE Logits logits_of(uint column, global float4* rows, global Candidate* tops, global float* masses,
                        uint vocabulary) {
  const uint spans = (vocabulary + SPAN - 1) / SPAN;
  const Logits logits = {rows + column * ((vocabulary + 31) / 32 * 8), tops + column * spans, masses + column * spans,
                         vocabulary, spans};
  return logits;
}

// Logits past the vocabulary are LOWEST.
INLINE float4 load_logits(Logits logits, uint quad) {
  const float4 values = logits.logits[min(quad, (logits.vocabulary - 1) / 4)];
  return select(values, (float4)LOWEST, 4 * quad + (uint4)(0, 1, 2, 3) >= logits.vocabulary);
}

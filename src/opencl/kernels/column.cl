// One token of a batch, as the host or the sampler wrote it.
typedef struct {
  int token;
  uint position;
  uint sequence;
  uint batch_size;
} Column;

// A warp's tensor-core instructions.
//
// Sums are held in fragments of 16 rows and 8 columns. With r = lane / 4 and c = lane % 4 * 2, a
// lane's four floats are those at (r, c), (r, c + 1), (r + 8, c) and (r + 8, c + 1).

// Four 8 x 8 matrices of 16-bit elements. Lane l gives the address of row l % 8 of matrix l / 8,
// and gets two elements of each: those at (r, c) and (r, c + 1), after any transposing.
struct Matrices {
  u32 word[4];
};

template <bool kTransposed = false>
Matrices load_matrices(Shared row) {
  Matrices m;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.word[0]), "=r"(m.word[1]), "=r"(m.word[2]), "=r"(m.word[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m.word[0]), "=r"(m.word[1]), "=r"(m.word[2]), "=r"(m.word[3])
                 : "r"(row)
                 : "memory");
  }
  return m;
}

// The first two alone.
inline Matrices load_two_matrices(Shared row) {
  Matrices m = {};
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(m.word[0]), "=r"(m.word[1])
               : "r"(row)
               : "memory");
  return m;
}

// Adds a (16 x 16) times b (16 x 8). The matrices of `a` go down and then across. Those of b are
// pair `pair` of `b`, each with its columns as rows.
template <class Half>
void mma(f32 (&sums)[4], const Matrices& a, const Matrices& b, int pair) {
#define MMA(type)                                                                              \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                   \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                             \
      : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b.word[2 * pair]), \
        "r"(b.word[2 * pair + 1]))
  if constexpr (kSame<Half, f16>) {
    MMA("f16");
  } else {
    MMA("bf16");
  }
#undef MMA
}

// The same for i8, of which a word holds four.
template <class Byte>
void mma(i32 (&sums)[4], const Matrices& a, const Matrices& b, int pair) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b.word[2 * pair]),
        "r"(b.word[2 * pair + 1]));
}

// Adds a (16 x 8) times b (8 x 8): the first two matrices of `a`, and the first of `b`.
template <class Half>
void shallow_mma(f32 (&sums)[4], const Matrices& a, const Matrices& b) {
#define MMA(type)                                                  \
  asm("mma.sync.aligned.m16n8k8.row.col.f32." type "." type        \
      ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"   \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(a.word[0]), "r"(a.word[1]), "r"(b.word[0]))
  if constexpr (kSame<Half, f16>) {
    MMA("f16");
  } else {
    MMA("bf16");
  }
#undef MMA
}

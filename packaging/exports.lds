/* Only namespace fusegraph. What the library instantiated of the standard library, Abseil and JSON
   stays its own, and is never taken for what a user's compiler made of the same templates. */
{
  global: _ZN9fusegraph*; _ZN[KRO]9fusegraph*; _ZNK[RO]9fusegraph*; _ZT[ISV]N9fusegraph*;
  local: *;
};

; What every module begins with. translation.py describes a TLB entry.

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare i64 @llvm.umin.i64(i64, i64)
declare i64 @llvm.umax.i64(i64, i64)

define internal i64 @get(ptr %context, i64 %slot) alwaysinline {
  %at = getelementptr inbounds i64, ptr %context, i64 %slot
  %value = load i64, ptr %at, !invariant.load !0
  ret i64 %value
}

define internal ptr @pointer(ptr %context, i64 %slot) alwaysinline {
  %at = getelementptr inbounds i64, ptr %context, i64 %slot
  %value = load ptr, ptr %at, !invariant.load !0
  ret ptr %value
}

define internal i64 @entry(ptr %tlb, i64 %address) alwaysinline {
  %masked = and i64 %address, $INDEX_MASK
  %index = lshr i64 %masked, 12
  %at = getelementptr inbounds i64, ptr %tlb, i64 %index
  %entry = load atomic i64, ptr %at unordered, align 8
  ret i64 %entry
}

; An offset into RAM if the entry is the address's own, and otherwise at least RAM's size.
define internal i64 @translate(i64 %entry, i64 %address) alwaysinline {
  %plain = and i64 %entry, $ENTRY_MASK
  %others = and i64 %address, $OTHER_BITS
  %biased = xor i64 %plain, %others
  %offset = sub i64 %biased, 4096
  ret i64 %offset
}

define internal i64 @look_up(ptr %tlb, i64 %address) alwaysinline {
  %entry = call i64 @entry(ptr %tlb, i64 %address)
  %offset = call i64 @translate(i64 %entry, i64 %address)
  ret i64 %offset
}

!0 = !{}
!1 = !{!"branch_weights", i32 2000, i32 1}

; What every module begins with. translation.py describes a TLB entry.

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare i64 @llvm.umin.i64(i64, i64)
declare i64 @llvm.umax.i64(i64, i64)
declare i64 @llvm.usub.sat.i64(i64, i64)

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

; Only the first store marks a page, or cores would fight over the flags.
define internal void @mark(ptr %context, i64 %offset, i1 %write) alwaysinline {
entry:
  br i1 %write, label %look, label %done
look:
  %written = call ptr @pointer(ptr %context, i64 $WRITTEN)
  %page = lshr i64 %offset, 12
  %flag_at = getelementptr i8, ptr %written, i64 %page
  %flag = load i8, ptr %flag_at
  %marked = icmp ne i8 %flag, 0
  br i1 %marked, label %done, label %set, !prof !1
set:
  store i8 1, ptr %flag_at
  br label %done
done:
  ret void
}

define internal void @add_to(ptr %own, i64 %slot, i64 %amount, i64 %times) alwaysinline {
  %at = getelementptr i64, ptr %own, i64 %slot
  %old = load i64, ptr %at
  %product = mul i64 %amount, %times
  %new = add i64 %old, %product
  store i64 %new, ptr %at
  ret void
}

; Adds the counts of a warp, or of several alike, to a host thread's own.
define internal void @count(ptr %own, i64 %counts, ptr %stored_at, i64 %warps) alwaysinline {
  %issues = lshr i64 %counts, $ISSUES_SHIFT
  %shifted = lshr i64 %counts, $COUNT_BITS
  %instructions = and i64 %shifted, $COUNT_MASK
  %words = and i64 %counts, $COUNT_MASK
  %stored = load i64, ptr %stored_at
  call void @add_to(ptr %own, i64 $OWN_ISSUES, i64 %issues, i64 %warps)
  call void @add_to(ptr %own, i64 $OWN_INSTRUCTIONS, i64 %instructions, i64 %warps)
  call void @add_to(ptr %own, i64 $OWN_WORDS_MOVED, i64 %words, i64 %warps)
  call void @add_to(ptr %own, i64 $OWN_WORDS_STORED, i64 %stored, i64 %warps)
  %longest_at = getelementptr i64, ptr %own, i64 $OWN_LONGEST
  %longest = load i64, ptr %longest_at
  %longer = call i64 @llvm.umax.i64(i64 %longest, i64 %issues)
  store i64 %longer, ptr %longest_at
  ret void
}

define internal void @note_state(ptr %own, i64 %state) alwaysinline {
  %at = getelementptr i64, ptr %own, i64 $OWN_STATES
  %old = load i64, ptr %at
  %new = or i64 %old, %state
  store i64 %new, ptr %at
  ret void
}

; A store that can be undone, if it stays in a page that the TLB has. The log begins with how many of
; its bytes are in use. An entry is 64 old bytes, their place and their count.
define internal i1 @put(ptr %context, i64 %address, ptr %data, i64 %size, ptr %log) alwaysinline {
entry:
  %tlb = call ptr @pointer(ptr %context, i64 $WRITE_TLB)
  %ram_size = call i64 @get(ptr %context, i64 $RAM_SIZE)
  %offset = call i64 @look_up(ptr %tlb, i64 %address)
  %hit = icmp ult i64 %offset, %ram_size
  %in_page = and i64 %address, 4095
  %end = add i64 %in_page, %size
  %stays = icmp ule i64 %end, 4096
  %used = load i64, ptr %log
  %more_used = add i64 %used, 128
  %has_room = icmp ult i64 %more_used, $LOG_BYTES
  %allowed = and i1 %hit, %stays
  %possible = and i1 %allowed, %has_room
  br i1 %possible, label %store, label %done, !prof !1
store:
  call void @mark(ptr %context, i64 %offset, i1 true)
  %ram = call ptr @pointer(ptr %context, i64 $RAM)
  %place = getelementptr i8, ptr %ram, i64 %offset
  %old = getelementptr i8, ptr %log, i64 %more_used
  %place_at = getelementptr i8, ptr %old, i64 64
  %size_at = getelementptr i8, ptr %old, i64 72
  call void @llvm.memcpy.p0.p0.i64(ptr %old, ptr %place, i64 %size, i1 false)
  call void @llvm.memcpy.p0.p0.i64(ptr %place, ptr %data, i64 %size, i1 false)
  store ptr %place, ptr %place_at
  store i64 %size, ptr %size_at
  store i64 %more_used, ptr %log
  br label %done
done:
  ret i1 %possible
}

!0 = !{}
!1 = !{!"branch_weights", i32 2000, i32 1}

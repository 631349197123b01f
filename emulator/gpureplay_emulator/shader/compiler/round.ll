; The frame around every compiled shader. Words after a dollar sign are filled in by codegen.py.

define internal i64 @take(ptr %own, i64 %slot) alwaysinline {
  %at = getelementptr i64, ptr %own, i64 %slot
  %amount = load i64, ptr %at
  store i64 0, ptr %at
  ret i64 %amount
}

define internal void @tally(ptr %context, i64 %slot, ptr %own, i64 %own_slot) alwaysinline {
  %amount = call i64 @take(ptr %own, i64 %own_slot)
  %at = getelementptr i64, ptr %context, i64 %slot
  %old = atomicrmw add ptr %at, i64 %amount monotonic
  ret void
}

; Every host thread claims chunks of workgroups until none is left. The leader then waits for the
; chunks that others have claimed, but never for a thread that has not turned up.
define void @run_round(ptr dereferenceable($CONTEXT_BYTES) align 8 %context, i64 %leader) nounwind {
entry:
  %buffer = alloca [$BUFFER_BYTES x i8], align 64
  %verdict = alloca i64
  %stored = alloca i64
  %chunks_ahead = alloca i64
  %page = alloca [2 x i64]
  store i64 0, ptr %page
  %windows = alloca [$WINDOW_BYTES x i8], align 8
  call void @llvm.memset.p0.i64(ptr %windows, i8 0, i64 $WINDOW_BYTES, i1 false)
  %memos = alloca [$MEMO_BYTES x i8], align 8
  call void @llvm.memset.p0.i64(ptr %memos, i8 0, i64 $MEMO_BYTES, i1 false)
  %own = alloca [$OWN_BYTES x i8], align 8
  call void @llvm.memset.p0.i64(ptr %own, i8 0, i64 $OWN_BYTES, i1 false)
  %gangs = call ptr @pointer(ptr %context, i64 $GANGS)
  %gang_bytes = call i64 @get(ptr %context, i64 $GANG_BYTES)
  %gang_windows = alloca i8, i64 %gang_bytes, align 8
  call void @llvm.memset.p0.i64(ptr %gang_windows, i8 0, i64 %gang_bytes, i1 false)
  %next_gang_at = getelementptr i64, ptr %own, i64 $OWN_NEXT_GANG
  %no_gangs = icmp eq ptr %gangs, null
  %first_gang = sext i1 %no_gangs to i64
  store i64 %first_gang, ptr %next_gang_at
  %ram = call ptr @pointer(ptr %context, i64 $RAM)
  %written = call ptr @pointer(ptr %context, i64 $WRITTEN)
  %write_tlb = call ptr @pointer(ptr %context, i64 $WRITE_TLB)
  %ram_size = call i64 @get(ptr %context, i64 $RAM_SIZE)
  %resumes = call ptr @pointer(ptr %context, i64 $RESUME)
  %all_registers = call ptr @pointer(ptr %context, i64 $REGISTERS)
  %fresh = call i64 @get(ptr %context, i64 $FRESH)
  %quantum = call i64 @get(ptr %context, i64 $QUANTUM)
  %first_group = call i64 @get(ptr %context, i64 $FIRST_GROUP)
  %groups = call i64 @get(ptr %context, i64 $GROUPS)
  %chunk = call i64 @get(ptr %context, i64 $CHUNK)
  %group_size = call i64 @get(ptr %context, i64 $GROUP_SIZE)
  %size_x = call i64 @get(ptr %context, i64 $SIZE_X)
  %size_y = call i64 @get(ptr %context, i64 $SIZE_Y)
  %size_z = call i64 @get(ptr %context, i64 $SIZE_Z)
  %count_x = call i64 @get(ptr %context, i64 $COUNT_X)
  %count_y = call i64 @get(ptr %context, i64 $COUNT_Y)
  %chunks_done = getelementptr i64, ptr %context, i64 $CHUNKS_DONE
  %claimed = getelementptr i64, ptr %context, i64 $CLAIMED
  %finished = getelementptr i64, ptr %context, i64 $FINISHED
  %longest_at = getelementptr i64, ptr %context, i64 $LONGEST
  %faulting_at = getelementptr i64, ptr %context, i64 $FAULTING_WARP
  br label %claim

claim:
  %chunk_index = atomicrmw add ptr %claimed, i64 1 monotonic
  %chunk_start = mul i64 %chunk_index, %chunk
  %chunk_limit = add i64 %chunk_start, %chunk
  %chunk_end = call i64 @llvm.umin.i64(i64 %chunk_limit, i64 %groups)
  %any_left = icmp ult i64 %chunk_start, %groups
  br i1 %any_left, label %locate, label %leave

locate:
  store i64 %chunk_index, ptr %chunks_ahead
  %in_job = add i64 %chunk_start, %first_group
  %first_x = urem i64 %in_job, %count_x
  %first_row = udiv i64 %in_job, %count_x
  %first_y = urem i64 %first_row, %count_y
  %first_z = udiv i64 %first_row, %count_y
  br label %group

group:
  %group_index = phi i64 [%chunk_start, %locate], [%next_group, %group_done]
  %GROUP_X = phi i64 [%first_x, %locate], [%next_group_x, %group_done]
  %GROUP_Y = phi i64 [%first_y, %locate], [%next_group_y, %group_done]
  %GROUP_Z = phi i64 [%first_z, %locate], [%next_group_z, %group_done]
  %first_warp = mul i64 %group_index, %group_size
  %end_warp = add i64 %first_warp, %group_size
  %origin_x = mul i64 %GROUP_X, %size_x
  %origin_y = mul i64 %GROUP_Y, %size_y
  %origin_z = mul i64 %GROUP_Z, %size_z
  br label %each_warp

each_warp:
  %warp = phi i64 [%first_warp, %group], [%next_warp, %advance]
  %LOCAL_X = phi i64 [0, %group], [%next_x, %advance]
  %LOCAL_Y = phi i64 [0, %group], [%next_y, %advance]
  %LOCAL_Z = phi i64 [0, %group], [%next_z, %advance]
  %GLOBAL_X = add i64 %origin_x, %LOCAL_X
  %GLOBAL_Y = add i64 %origin_y, %LOCAL_Y
  %GLOBAL_Z = add i64 %origin_z, %LOCAL_Z
  %stack = call i64 @get(ptr %context, i64 $STACK)
  %stack_stride = call i64 @get(ptr %context, i64 $STACK_STRIDE)
  %shared = call i64 @get(ptr %context, i64 $SHARED)
  %shared_stride = call i64 @get(ptr %context, i64 $SHARED_STRIDE)
  %shared_offset = mul i64 %group_index, %shared_stride
  %SHARED_BASE = add i64 %shared, %shared_offset
  %resume = getelementptr [$WIDTH x i64], ptr %resumes, i64 %warp
  %registers = getelementptr [$SAVED_WORDS x i32], ptr %all_registers, i64 %warp
  store i64 0, ptr %stored
  %next_gang = load i64, ptr %next_gang_at
  %is_due = icmp uge i64 %warp, %next_gang
  %gang_end = add i64 %LOCAL_X, $GANG
  %gang_fits = icmp ule i64 %gang_end, %size_x
  %may_gang = and i1 %is_due, %gang_fits
  br i1 %may_gang, label %in_gangs, label %singly

in_gangs:
  %ganged = call i64 %gangs(ptr %context, ptr %own, ptr %gang_windows, i64 %warp, i64 %LOCAL_X, i64 %LOCAL_Y, i64 %LOCAL_Z, i64 %GROUP_X, i64 %GROUP_Y, i64 %GROUP_Z, i64 %SHARED_BASE)
  br label %advance

singly:
  %is_fresh = icmp ne i64 %fresh, 0
  br i1 %is_fresh, label %start, label %paused, !prof !1

$BODY

; A faulted warp leaves the details in its saved registers.
fault:
  %fault_counts = phi i64 $FAULT_COUNTS
  %fault_address = phi i64 $FAULT_ADDRESSES
  %fault_site = phi i64 $FAULT_SITES
  store i64 %fault_address, ptr %registers, align 4
  %site_at = getelementptr i64, ptr %registers, i64 1
  store i64 %fault_site, ptr %site_at, align 4
  %lowest = atomicrmw umin ptr %faulting_at, i64 %warp monotonic
  br label %warp_done

warp_done:
  %counts = phi i64 [%fault_counts, %fault], $ENDINGS
  call void @count(ptr %own, i64 %counts, ptr %stored, i64 1)
  br label %advance

advance:
  %step = phi i64 [1, %warp_done], [%ganged, %in_gangs]
  %after_x = add i64 %LOCAL_X, %step
  %row_ends = icmp eq i64 %after_x, %size_x
  %next_x = select i1 %row_ends, i64 0, i64 %after_x
  %step_y = zext i1 %row_ends to i64
  %after_y = add i64 %LOCAL_Y, %step_y
  %plane_ends = icmp eq i64 %after_y, %size_y
  %next_y = select i1 %plane_ends, i64 0, i64 %after_y
  %step_z = zext i1 %plane_ends to i64
  %next_z = add i64 %LOCAL_Z, %step_z
  %next_warp = add i64 %warp, %step
  %more_warps = icmp ult i64 %next_warp, %end_warp
  br i1 %more_warps, label %each_warp, label %group_done

group_done:
  %after_group_x = add i64 %GROUP_X, 1
  %group_row_ends = icmp eq i64 %after_group_x, %count_x
  %next_group_x = select i1 %group_row_ends, i64 0, i64 %after_group_x
  %group_step_y = zext i1 %group_row_ends to i64
  %after_group_y = add i64 %GROUP_Y, %group_step_y
  %group_plane_ends = icmp eq i64 %after_group_y, %count_y
  %next_group_y = select i1 %group_plane_ends, i64 0, i64 %after_group_y
  %group_step_z = zext i1 %group_plane_ends to i64
  %next_group_z = add i64 %GROUP_Z, %group_step_z
  %next_group = add i64 %group_index, 1
  %more_groups = icmp ult i64 %next_group, %chunk_end
  br i1 %more_groups, label %group, label %chunk_done

chunk_done:
  call void @tally(ptr %context, i64 $ISSUES, ptr %own, i64 $OWN_ISSUES)
  call void @tally(ptr %context, i64 $INSTRUCTIONS, ptr %own, i64 $OWN_INSTRUCTIONS)
  call void @tally(ptr %context, i64 $WORDS_MOVED, ptr %own, i64 $OWN_WORDS_MOVED)
  call void @tally(ptr %context, i64 $WORDS_STORED, ptr %own, i64 $OWN_WORDS_STORED)
  %longest = call i64 @take(ptr %own, i64 $OWN_LONGEST)
  %old_longest = atomicrmw umax ptr %longest_at, i64 %longest monotonic
  %states = call i64 @take(ptr %own, i64 $OWN_STATES)
  %states_at = getelementptr i64, ptr %context, i64 $STATES
  %old_states = atomicrmw or ptr %states_at, i64 %states monotonic
  %done_at = getelementptr i8, ptr %chunks_done, i64 %chunk_index
  store atomic i8 1, ptr %done_at release, align 1
  %chunk_groups = sub i64 %chunk_end, %chunk_start
  %old_finished = atomicrmw add ptr %finished, i64 %chunk_groups acq_rel
  br label %claim

leave:
  %done = load atomic i64, ptr %finished acquire, align 8
  %pending = icmp ult i64 %done, %groups
  %is_leader = icmp ne i64 %leader, 0
  %must_wait = and i1 %pending, %is_leader
  br i1 %must_wait, label %leave, label %exit
exit:
  ret void
}

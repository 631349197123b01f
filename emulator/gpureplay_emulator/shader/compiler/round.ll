; The frame around every compiled shader. Words after a dollar sign are filled in by codegen.py.

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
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

; An offset into RAM if the TLB hits, and otherwise a number that is at least RAM's size.
define internal i64 @look_up(ptr %tlb, i64 %address) alwaysinline {
  %masked = and i64 %address, $INDEX_MASK
  %index = lshr i64 %masked, 12
  %at = getelementptr inbounds i64, ptr %tlb, i64 %index
  %entry = load atomic i64, ptr %at unordered, align 8
  %others = and i64 %address, $OTHER_BITS
  %biased = xor i64 %entry, %others
  %offset = sub i64 %biased, 4096
  ret i64 %offset
}

define internal i64 @resolve(ptr %context, i64 %address, i1 %write) noinline {
entry:
  %slot = select i1 %write, i64 $WRITE_TLB, i64 $READ_TLB
  %tlb = call ptr @pointer(ptr %context, i64 %slot)
  %offset = call i64 @look_up(ptr %tlb, i64 %address)
  %size = call i64 @get(ptr %context, i64 $RAM_SIZE)
  %hit = icmp ult i64 %offset, %size
  br i1 %hit, label %done, label %miss
miss:
  %on_miss = call ptr @pointer(ptr %context, i64 $ON_MISS)
  %flag = zext i1 %write to i64
  %walked = call i64 %on_miss(i64 %address, i64 %flag)
  ret i64 %walked
done:
  ret i64 %offset
}

; An access that missed, crosses a page or dirties one. It goes through `buffer`, or faults whole.
define internal preserve_allcc void @transfer(ptr %context, i64 %address, i64 %size, i1 %write, ptr %buffer) noinline cold {
entry:
  %in_page = and i64 %address, 4095
  %room = sub i64 4096, %in_page
  %head = call i64 @llvm.umin.i64(i64 %size, i64 %room)
  %tail = sub i64 %size, %head
  %crosses = icmp ne i64 %tail, 0
  %following = add i64 %address, %head
  %last = select i1 %crosses, i64 %following, i64 %address
  %first = call i64 @resolve(ptr %context, i64 %address, i1 %write)
  %second = call i64 @resolve(ptr %context, i64 %last, i1 %write)
  %first_end = add i64 %first, %head
  %second_end = add i64 %second, %tail
  %starts = call i64 @llvm.umax.i64(i64 %first, i64 %second)
  %ends = call i64 @llvm.umax.i64(i64 %first_end, i64 %second_end)
  %ram_size = call i64 @get(ptr %context, i64 $RAM_SIZE)
  %starts_inside = icmp ult i64 %starts, %ram_size
  %ends_inside = icmp ule i64 %ends, %ram_size
  %allowed = and i1 %starts_inside, %ends_inside
  %verdict = getelementptr i8, ptr %buffer, i64 16
  store i1 %allowed, ptr %verdict
  br i1 %allowed, label %copy, label %done
copy:
  %ram = call ptr @pointer(ptr %context, i64 $RAM)
  %ram_head = getelementptr i8, ptr %ram, i64 %first
  %ram_tail = getelementptr i8, ptr %ram, i64 %second
  %buffer_tail = getelementptr i8, ptr %buffer, i64 %head
  br i1 %write, label %store, label %load
load:
  call void @llvm.memcpy.p0.p0.i64(ptr %buffer, ptr %ram_head, i64 %head, i1 false)
  call void @llvm.memcpy.p0.p0.i64(ptr %buffer_tail, ptr %ram_tail, i64 %tail, i1 false)
  ret void
store:
  call void @llvm.memcpy.p0.p0.i64(ptr %ram_head, ptr %buffer, i64 %head, i1 false)
  call void @llvm.memcpy.p0.p0.i64(ptr %ram_tail, ptr %buffer_tail, i64 %tail, i1 false)
  %written = call ptr @pointer(ptr %context, i64 $WRITTEN)
  %first_page = lshr i64 %first, 12
  %second_page = lshr i64 %second, 12
  %first_flag = getelementptr i8, ptr %written, i64 %first_page
  %second_flag = getelementptr i8, ptr %written, i64 %second_page
  store i8 1, ptr %first_flag
  store i8 1, ptr %second_flag
  ret void
done:
  ret void
}

define internal void @tally(ptr %context, i64 %slot, i64 %amount) alwaysinline {
  %at = getelementptr i64, ptr %context, i64 %slot
  %old = atomicrmw add ptr %at, i64 %amount acq_rel
  ret void
}

; Every host thread claims chunks of workgroups until none is left. The leader then waits for the
; chunks that others have claimed, but never for a helper that has not turned up.
define void @run_round(ptr dereferenceable($CONTEXT_BYTES) align 8 %context, i64 %leader) nounwind {
entry:
  %buffer = alloca [32 x i8], align 16
  %verdict = getelementptr i8, ptr %buffer, i64 16
  %ram = call ptr @pointer(ptr %context, i64 $RAM)
  %written = call ptr @pointer(ptr %context, i64 $WRITTEN)
  %read_tlb = call ptr @pointer(ptr %context, i64 $READ_TLB)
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
  %claimed = getelementptr i64, ptr %context, i64 $CLAIMED
  %finished = getelementptr i64, ptr %context, i64 $FINISHED
  %longest_at = getelementptr i64, ptr %context, i64 $LONGEST
  %faulting_at = getelementptr i64, ptr %context, i64 $FAULTING_LANE
  br label %claim

claim:
  %chunk_start = atomicrmw add ptr %claimed, i64 %chunk monotonic
  %chunk_limit = add i64 %chunk_start, %chunk
  %chunk_end = call i64 @llvm.umin.i64(i64 %chunk_limit, i64 %groups)
  %any_left = icmp ult i64 %chunk_start, %groups
  br i1 %any_left, label %group, label %leave

group:
  %group_index = phi i64 [%chunk_start, %claim], [%next_group, %group_done]
  %group_issues = phi i64 [0, %claim], [%issues_sum, %group_done]
  %group_instructions = phi i64 [0, %claim], [%instructions_sum, %group_done]
  %group_words = phi i64 [0, %claim], [%words_sum, %group_done]
  %group_longest = phi i64 [0, %claim], [%longest_new, %group_done]
  %in_job = add i64 %group_index, %first_group
  %GROUP_X = urem i64 %in_job, %count_x
  %group_row = udiv i64 %in_job, %count_x
  %GROUP_Y = urem i64 %group_row, %count_y
  %GROUP_Z = udiv i64 %group_row, %count_y
  %first_lane = mul i64 %group_index, %group_size
  %end_lane = add i64 %first_lane, %group_size
  %origin_x = mul i64 %GROUP_X, %size_x
  %origin_y = mul i64 %GROUP_Y, %size_y
  %origin_z = mul i64 %GROUP_Z, %size_z
  br label %thread

thread:
  %lane = phi i64 [%first_lane, %group], [%next_lane, %thread_done]
  %LOCAL_X = phi i64 [0, %group], [%next_x, %thread_done]
  %LOCAL_Y = phi i64 [0, %group], [%next_y, %thread_done]
  %LOCAL_Z = phi i64 [0, %group], [%next_z, %thread_done]
  %issues = phi i64 [%group_issues, %group], [%issues_sum, %thread_done]
  %instructions = phi i64 [%group_instructions, %group], [%instructions_sum, %thread_done]
  %words = phi i64 [%group_words, %group], [%words_sum, %thread_done]
  %longest = phi i64 [%group_longest, %group], [%longest_new, %thread_done]
  %GLOBAL_X = add i64 %origin_x, %LOCAL_X
  %GLOBAL_Y = add i64 %origin_y, %LOCAL_Y
  %GLOBAL_Z = add i64 %origin_z, %LOCAL_Z
  %stack = call i64 @get(ptr %context, i64 $STACK)
  %stack_stride = call i64 @get(ptr %context, i64 $STACK_STRIDE)
  %stack_offset = mul i64 %lane, %stack_stride
  %STACK_BASE = add i64 %stack, %stack_offset
  %shared = call i64 @get(ptr %context, i64 $SHARED)
  %shared_stride = call i64 @get(ptr %context, i64 $SHARED_STRIDE)
  %shared_offset = mul i64 %group_index, %shared_stride
  %SHARED_BASE = add i64 %shared, %shared_offset
  %resume = getelementptr i64, ptr %resumes, i64 %lane
  %registers = getelementptr [$REGISTER_COUNT x i32], ptr %all_registers, i64 %lane
  %is_fresh = icmp ne i64 %fresh, 0
  br i1 %is_fresh, label %start, label %paused, !prof !1

$BODY

; A faulted thread leaves the details in its saved registers.
fault:
  %fault_counts = phi i64 $FAULT_COUNTS
  %fault_address = phi i64 $FAULT_ADDRESSES
  %fault_block = phi i64 $FAULT_BLOCKS
  store i64 %fault_address, ptr %registers, align 4
  %block_at = getelementptr i64, ptr %registers, i64 1
  store i64 %fault_block, ptr %block_at, align 4
  %lowest = atomicrmw umin ptr %faulting_at, i64 %lane monotonic
  br label %thread_done

thread_done:
  %counts = phi i64 [%fault_counts, %fault], $ENDINGS
  %own_issues = lshr i64 %counts, $ISSUES_SHIFT
  %shifted_counts = lshr i64 %counts, $COUNT_BITS
  %own_instructions = and i64 %shifted_counts, $COUNT_MASK
  %own_words = and i64 %counts, $COUNT_MASK
  %issues_sum = add i64 %issues, %own_issues
  %instructions_sum = add i64 %instructions, %own_instructions
  %words_sum = add i64 %words, %own_words
  %longest_new = call i64 @llvm.umax.i64(i64 %longest, i64 %own_issues)
  %after_x = add i64 %LOCAL_X, 1
  %row_ends = icmp eq i64 %after_x, %size_x
  %next_x = select i1 %row_ends, i64 0, i64 %after_x
  %step_y = zext i1 %row_ends to i64
  %after_y = add i64 %LOCAL_Y, %step_y
  %plane_ends = icmp eq i64 %after_y, %size_y
  %next_y = select i1 %plane_ends, i64 0, i64 %after_y
  %step_z = zext i1 %plane_ends to i64
  %next_z = add i64 %LOCAL_Z, %step_z
  %next_lane = add i64 %lane, 1
  %more_threads = icmp ult i64 %next_lane, %end_lane
  br i1 %more_threads, label %thread, label %group_done

group_done:
  %next_group = add i64 %group_index, 1
  %more_groups = icmp ult i64 %next_group, %chunk_end
  br i1 %more_groups, label %group, label %chunk_done

chunk_done:
  call void @tally(ptr %context, i64 $ISSUES, i64 %issues_sum)
  call void @tally(ptr %context, i64 $INSTRUCTIONS, i64 %instructions_sum)
  call void @tally(ptr %context, i64 $WORDS_MOVED, i64 %words_sum)
  %old_longest = atomicrmw umax ptr %longest_at, i64 %longest_new monotonic
  %chunk_groups = sub i64 %chunk_end, %chunk_start
  call void @tally(ptr %context, i64 $FINISHED, i64 %chunk_groups)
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

!0 = !{}
!1 = !{!"branch_weights", i32 2000, i32 1}

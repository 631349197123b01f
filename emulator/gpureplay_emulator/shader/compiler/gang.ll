; The frame around a gang's code. It runs gangs along a row of a workgroup until one bails, or too
; few threads are left, and returns how many threads have run.

define i64 @run_gangs(ptr dereferenceable($CONTEXT_BYTES) align 8 %context, ptr noalias %own, ptr noalias %windows, i64 %first_warp, i64 %first_x, i64 %LOCAL_Y, i64 %LOCAL_Z, i64 %GROUP_X, i64 %GROUP_Y, i64 %GROUP_Z, i64 %SHARED_BASE) nounwind {
entry:
  %log = alloca [$LOG_BYTES x i8], align 64
  %together = alloca [64 x i8], align 64
  %scattered = alloca [128 x i8], align 64
  %stored = alloca i64
  %memos = getelementptr i8, ptr %windows, i64 $WINDOW_BYTES
  %debt_at = getelementptr i64, ptr %own, i64 $OWN_DEBT
  %retry_at = getelementptr i64, ptr %own, i64 $OWN_NEXT_GANG
  %resumes = call ptr @pointer(ptr %context, i64 $RESUME)
  %all_registers = call ptr @pointer(ptr %context, i64 $REGISTERS)
  %fresh = call i64 @get(ptr %context, i64 $FRESH)
  %quantum = call i64 @get(ptr %context, i64 $QUANTUM)
  %size_x = call i64 @get(ptr %context, i64 $SIZE_X)
  %size_y = call i64 @get(ptr %context, i64 $SIZE_Y)
  %size_z = call i64 @get(ptr %context, i64 $SIZE_Z)
  %stack = call i64 @get(ptr %context, i64 $STACK)
  %stack_stride = call i64 @get(ptr %context, i64 $STACK_STRIDE)
  %origin_x = mul i64 %GROUP_X, %size_x
  %origin_y = mul i64 %GROUP_Y, %size_y
  %origin_z = mul i64 %GROUP_Z, %size_z
  %GLOBAL_Y = add i64 %origin_y, %LOCAL_Y
  %GLOBAL_Z = add i64 %origin_z, %LOCAL_Z
  %is_fresh = icmp ne i64 %fresh, 0
  br label %each_gang

each_gang:
  %done = phi i64 [0, %entry], [%more_done, %warp_done]
  %warp = add i64 %first_warp, %done
  %LOCAL_X = add i64 %first_x, %done
  %GLOBAL_X = add i64 %origin_x, %LOCAL_X
  %resume = getelementptr i64, ptr %resumes, i64 %warp
  %registers = getelementptr [$SAVED_WORDS x i32], ptr %all_registers, i64 %warp
  store i64 0, ptr %log
  store i64 0, ptr %stored
  br i1 %is_fresh, label %start, label %paused, !prof !1

$BODY

warp_done:
  %counts = phi i64 $ENDINGS
  call void @count(ptr %own, i64 %counts, ptr %stored, i64 $GANG)
  %more_done = add i64 %done, $GANG
  %next_end = add i64 %LOCAL_X, $TWO_GANGS
  %fits = icmp ule i64 %next_end, %size_x
  br i1 %fits, label %each_gang, label %row_done

row_done:
  %owed = load i64, ptr %debt_at
  %paid = call i64 @llvm.usub.sat.i64(i64 %owed, i64 %more_done)
  store i64 %paid, ptr %debt_at
  ret i64 %more_done

; Gangs that succeed pay off the debt of those that bail. The more is owed, the longer the pause.
bail:
  %undone = call i64 @undo(ptr %context, ptr %log)
  %old_debt = load i64, ptr %debt_at
  %left = call i64 @llvm.usub.sat.i64(i64 %old_debt, i64 %done)
  %grown = add i64 %left, $GANG
  %debt = call i64 @llvm.umin.i64(i64 %grown, i64 1024)
  store i64 %debt, ptr %debt_at
  %pause = lshr i64 %debt, 2
  %at_least = call i64 @llvm.umax.i64(i64 %pause, i64 $GANG)
  %retry = add i64 %warp, %at_least
  store i64 %retry, ptr %retry_at
  ret i64 %done
}

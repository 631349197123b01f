; The accesses of lockstep programs, compiled once for all shaders.
;
; `buffer` holds rows of a word for each thread: the addresses, and then the words. An access
; returns the address of the lowest thread that faults, with its number from bit 40 on, or else -1.

declare i16 @llvm.cttz.i16(i16, i1)
declare i32 @llvm.umin.i32(i32, i32)
declare i32 @llvm.umax.i32(i32, i32)
declare i32 @llvm.smin.i32(i32, i32)
declare i32 @llvm.smax.i32(i32, i32)
declare <16 x i32> @llvm.masked.gather.v16i32.v16p0(<16 x ptr>, i32, <16 x i1>, <16 x i32>)

define internal <16 x i32> @spread(i32 %word) alwaysinline {
  %one = insertelement <16 x i32> poison, i32 %word, i32 0
  %all = shufflevector <16 x i32> %one, <16 x i32> poison, <16 x i32> zeroinitializer
  ret <16 x i32> %all
}

define internal i1 @all_equal(<16 x i32> %a, <16 x i32> %b) alwaysinline {
  %each = icmp eq <16 x i32> %a, %b
  %mask = bitcast <16 x i1> %each to i16
  %all = icmp eq i16 %mask, -1
  ret i1 %all
}

; Of an address or an offset: where word `index` lies, wrapping around inside 16 bytes.
define internal i64 @wrapped(i64 %start, i64 %index) alwaysinline {
  %distance = shl i64 %index, 2
  %moved = add i64 %start, %distance
  %inside = and i64 %moved, 12
  %outside = and i64 %start, -16
  %place = or i64 %outside, %inside
  ret i64 %place
}

; Writes each wanted thread's offset in RAM to `offsets`. Returns as a gather does.
define internal i64 @locate(ptr %context, ptr %buffer, i16 %wanted, i1 %write, ptr %offsets) alwaysinline {
entry:
  %slot = select i1 %write, i64 $WRITE_TLB, i64 $READ_TLB
  %tlb = call ptr @pointer(ptr %context, i64 %slot)
  %ram_size = call i64 @get(ptr %context, i64 $RAM_SIZE)
  br label %next
next:
  %left = phi i16 [%wanted, %entry], [%others, %found]
  %finished = icmp eq i16 %left, 0
  br i1 %finished, label %done, label %thread
thread:
  %lane = call i16 @llvm.cttz.i16(i16 %left, i1 true)
  %less = sub i16 %left, 1
  %others = and i16 %left, %less
  %address_at = getelementptr i32, ptr %buffer, i16 %lane
  %given = load i32, ptr %address_at
  %aligned = and i32 %given, -4
  %address = zext i32 %aligned to i64
  %cached = call i64 @look_up(ptr %tlb, i64 %address)
  %hit = icmp ult i64 %cached, %ram_size
  br i1 %hit, label %found, label %miss, !prof !1
miss:
  %on_miss = call ptr @pointer(ptr %context, i64 $ON_MISS)
  %memory = call ptr @pointer(ptr %context, i64 $MEMORY)
  %flag = zext i1 %write to i64
  %walked = call i64 %on_miss(i64 %address, i64 %flag, ptr %memory)
  %allowed = icmp ult i64 %walked, %ram_size
  br i1 %allowed, label %found, label %refused
found:
  %offset = phi i64 [%cached, %thread], [%walked, %miss]
  %offset_at = getelementptr i64, ptr %offsets, i16 %lane
  store i64 %offset, ptr %offset_at
  br label %next
refused:
  %culprit = zext i16 %lane to i64
  %high = shl i64 %culprit, 40
  %details = or i64 %high, %address
  ret i64 %details
done:
  ret i64 -1
}

; Moves words one at a time, wherever they lie.
define internal i64 @move_singly(ptr %context, ptr %buffer, i16 %wanted, i64 %words, i1 %write) alwaysinline {
entry:
  %offsets = alloca [16 x i64]
  %ram = call ptr @pointer(ptr %context, i64 $RAM)
  %written = call ptr @pointer(ptr %context, i64 $WRITTEN)
  %verdict = call i64 @locate(ptr %context, ptr %buffer, i16 %wanted, i1 %write, ptr %offsets)
  %allowed = icmp slt i64 %verdict, 0
  br i1 %allowed, label %next, label %done
next:
  %left = phi i16 [%wanted, %entry], [%others, %moved]
  %finished = icmp eq i16 %left, 0
  br i1 %finished, label %done, label %thread
thread:
  %lane = call i16 @llvm.cttz.i16(i16 %left, i1 true)
  %less = sub i16 %left, 1
  %others = and i16 %left, %less
  %offset_at = getelementptr i64, ptr %offsets, i16 %lane
  %offset = load i64, ptr %offset_at
  br i1 %write, label %look, label %word
; Only the first store marks a page, or cores would fight over the flags.
look:
  %page = lshr i64 %offset, 12
  %flag_at = getelementptr i8, ptr %written, i64 %page
  %flag = load i8, ptr %flag_at
  %marked = icmp ne i8 %flag, 0
  br i1 %marked, label %word, label %mark, !prof !1
mark:
  store i8 1, ptr %flag_at
  br label %word
word:
  %index = phi i64 [0, %thread], [0, %look], [0, %mark], [%row, %word]
  %row = add i64 %index, 1
  %place = call i64 @wrapped(i64 %offset, i64 %index)
  %in_ram = getelementptr i8, ptr %ram, i64 %place
  %in_buffer = getelementptr [16 x i32], ptr %buffer, i64 %row, i16 %lane
  %from = select i1 %write, ptr %in_buffer, ptr %in_ram
  %to = select i1 %write, ptr %in_ram, ptr %in_buffer
  %value = load i32, ptr %from
  store i32 %value, ptr %to
  %more = icmp ult i64 %row, %words
  br i1 %more, label %word, label %moved
moved:
  br label %next
done:
  ret i64 %verdict
}

define i64 @scatter(ptr %context, ptr %buffer, i16 %wanted, i64 %words) nounwind {
  %verdict = call i64 @move_singly(ptr %context, ptr %buffer, i16 %wanted, i64 %words, i1 true)
  ret i64 %verdict
}

; What each `ir.Update` makes of a word, in its order.
define internal i32 @updated(i64 %how, i32 %old, i32 %a, i32 %b) alwaysinline {
  %same = icmp eq i32 %old, %a
  %differing = xor i32 %old, %a
  %changing = and i32 %differing, %b
  %sum = add i32 %old, %a
  %difference = sub i32 %old, %a
  %swapped = select i1 %same, i32 %b, i32 %old
  %umin = call i32 @llvm.umin.i32(i32 %old, i32 %a)
  %umax = call i32 @llvm.umax.i32(i32 %old, i32 %a)
  %smin = call i32 @llvm.smin.i32(i32 %old, i32 %a)
  %smax = call i32 @llvm.smax.i32(i32 %old, i32 %a)
  %both = and i32 %old, %a
  %either = or i32 %old, %a
  %merged = xor i32 %old, %changing
  %to0 = insertelement <12 x i32> poison, i32 %sum, i32 0
  %to1 = insertelement <12 x i32> %to0, i32 %difference, i32 1
  %to2 = insertelement <12 x i32> %to1, i32 %a, i32 2
  %to3 = insertelement <12 x i32> %to2, i32 %swapped, i32 3
  %to4 = insertelement <12 x i32> %to3, i32 %umin, i32 4
  %to5 = insertelement <12 x i32> %to4, i32 %umax, i32 5
  %to6 = insertelement <12 x i32> %to5, i32 %smin, i32 6
  %to7 = insertelement <12 x i32> %to6, i32 %smax, i32 7
  %to8 = insertelement <12 x i32> %to7, i32 %both, i32 8
  %to9 = insertelement <12 x i32> %to8, i32 %either, i32 9
  %to10 = insertelement <12 x i32> %to9, i32 %differing, i32 10
  %all = insertelement <12 x i32> %to10, i32 %merged, i32 11
  %new = extractelement <12 x i32> %all, i64 %how
  ret i32 %new
}

; The two rows after the addresses hold the operands, and the first of them gets the old words.
define i64 @update(ptr %context, ptr %buffer, i16 %wanted, i64 %how) nounwind {
entry:
  %offsets = alloca [16 x i64]
  %ram = call ptr @pointer(ptr %context, i64 $RAM)
  %written = call ptr @pointer(ptr %context, i64 $WRITTEN)
  %verdict = call i64 @locate(ptr %context, ptr %buffer, i16 %wanted, i1 true, ptr %offsets)
  %allowed = icmp slt i64 %verdict, 0
  br i1 %allowed, label %next, label %done
next:
  %left = phi i16 [%wanted, %entry], [%others, %attempt]
  %finished = icmp eq i16 %left, 0
  br i1 %finished, label %done, label %attempt
attempt:
  %lane = call i16 @llvm.cttz.i16(i16 %left, i1 true)
  %offset_at = getelementptr i64, ptr %offsets, i16 %lane
  %offset = load i64, ptr %offset_at
  %page = lshr i64 %offset, 12
  %flag_at = getelementptr i8, ptr %written, i64 %page
  store i8 1, ptr %flag_at
  %place = getelementptr i8, ptr %ram, i64 %offset
  %a_at = getelementptr [16 x i32], ptr %buffer, i64 1, i16 %lane
  %b_at = getelementptr [16 x i32], ptr %buffer, i64 2, i16 %lane
  %a = load i32, ptr %a_at
  %b = load i32, ptr %b_at
  %old = load atomic i32, ptr %place monotonic, align 4
  %new = call i32 @updated(i64 %how, i32 %old, i32 %a, i32 %b)
  %outcome = cmpxchg ptr %place, i32 %old, i32 %new seq_cst monotonic
  %won = extractvalue {i32, i1} %outcome, 1
  %kept = select i1 %won, i32 %old, i32 %a
  store i32 %kept, ptr %a_at
  %step = zext i1 %won to i16
  %less = sub i16 %left, %step
  %others = and i16 %left, %less
  br label %next
done:
  ret i64 %verdict
}

define internal i64 @gather_singly(ptr %context, ptr %buffer, i16 %wanted, i64 %words) noinline {
  %rows = getelementptr [16 x i32], ptr %buffer, i64 1
  call void @llvm.memset.p0.i64(ptr %rows, i8 0, i64 256, i1 false)
  %verdict = call i64 @move_singly(ptr %context, ptr %buffer, i16 %wanted, i64 %words, i1 false)
  ret i64 %verdict
}

; Nearly always, a warp reads from the run of adjacent pages around its first wanted thread's address.
; Mostly it reads one address, or neighbouring ones, which the host can do without gathering.
define i64 @gather(ptr %context, ptr %buffer, i16 %wanted, i64 %words) nounwind {
entry:
  %given = load <16 x i32>, ptr %buffer, align 64
  %addresses = and <16 x i32> %given, splat (i32 -4)
  %or_last = or i16 %wanted, -32768
  %lane = call i16 @llvm.cttz.i16(i16 %or_last, i1 true)
  %first_at = getelementptr i32, ptr %buffer, i16 %lane
  %first_given = load i32, ptr %first_at
  %first = and i32 %first_given, -4
  %address = zext i32 %first to i64
  %tlb = call ptr @pointer(ptr %context, i64 $READ_TLB)
  %ram_size = call i64 @get(ptr %context, i64 $RAM_SIZE)
  %tlb_entry = call i64 @entry(ptr %tlb, i64 %address)
  %offset = call i64 @translate(i64 %tlb_entry, i64 %address)
  %hit = icmp ult i64 %offset, %ram_size
  br i1 %hit, label %measure, label %singly, !prof !1

measure:
  %high = lshr i64 %tlb_entry, 48
  %before = trunc i64 %high to i32
  %low = trunc i64 %tlb_entry to i32
  %after = and i32 %low, 4095
  %bytes_before = shl i32 %before, 12
  %page = and i32 %first, -4096
  %run = sub i32 %page, %bytes_before
  %neighbours = add i32 %before, %after
  %pages = add i32 %neighbours, 1
  %length = shl i32 %pages, 12
  %runs = call <16 x i32> @spread(i32 %run)
  %lengths = call <16 x i32> @spread(i32 %length)
  %distances = sub <16 x i32> %addresses, %runs
  %each_outside = icmp uge <16 x i32> %distances, %lengths
  %outside = bitcast <16 x i1> %each_outside to i16
  %strays = and i16 %outside, %wanted
  %inside = icmp eq i16 %strays, 0
  %ram = call ptr @pointer(ptr %context, i64 $RAM)
  %here = getelementptr i8, ptr %ram, i64 %offset
  br i1 %inside, label %classify, label %singly, !prof !1

classify:
  %firsts = call <16 x i32> @spread(i32 %first)
  %steps = sub <16 x i32> %addresses, %firsts
  %whole = icmp eq i16 %wanted, -1
  br i1 %whole, label %try_same, label %scattered

try_same:
  %same = call i1 @all_equal(<16 x i32> %steps, <16 x i32> zeroinitializer)
  br i1 %same, label %broadcast, label %try_row
broadcast:
  %word_index = phi i64 [0, %try_same], [%word_row, %broadcast]
  %word_row = add i64 %word_index, 1
  %word_offset = call i64 @wrapped(i64 %offset, i64 %word_index)
  %word_at = getelementptr i8, ptr %ram, i64 %word_offset
  %word = load i32, ptr %word_at
  %copies = call <16 x i32> @spread(i32 %word)
  %copies_at = getelementptr <16 x i32>, ptr %buffer, i64 %word_row
  store <16 x i32> %copies, ptr %copies_at, align 64
  %more_words = icmp ult i64 %word_row, %words
  br i1 %more_words, label %broadcast, label %done

try_row:
  %rows = getelementptr <16 x i32>, ptr %buffer, i64 1
  %single = icmp eq i64 %words, 1
  %by_word = shl $THREADS, splat (i32 2)
  %adjacent = call i1 @all_equal(<16 x i32> %steps, <16 x i32> %by_word)
  %is_row = and i1 %single, %adjacent
  br i1 %is_row, label %row, label %try_quads
row:
  %row_words = load <16 x i32>, ptr %here, align 4
  store <16 x i32> %row_words, ptr %rows, align 64
  br label %done

try_quads:
  %by_quad = shl $THREADS, splat (i32 4)
  %spaced = call i1 @all_equal(<16 x i32> %steps, <16 x i32> %by_quad)
  %skew = and i32 %first, 15
  %unskewed = icmp eq i32 %skew, 0
  %is_quads = and i1 %spaced, %unskewed
  br i1 %is_quads, label %quads, label %scattered
quads:
  %all = load <64 x i32>, ptr %here, align 16
  %parts = shufflevector <64 x i32> %all, <64 x i32> poison, $BY_WORD
  store <64 x i32> %parts, ptr %rows, align 64
  br label %done

scattered:
  %mask = bitcast i16 %wanted to <16 x i1>
  %outer = and <16 x i32> %addresses, splat (i32 -16)
  %from_here = sub <16 x i32> %outer, %firsts
  br label %one_row
one_row:
  %index = phi i64 [0, %scattered], [%next_row, %one_row]
  %moving = phi <16 x i32> [%addresses, %scattered], [%moved, %one_row]
  %next_row = add i64 %index, 1
  %moved = add <16 x i32> %moving, splat (i32 4)
  %inner = and <16 x i32> %moving, splat (i32 12)
  %places = add <16 x i32> %from_here, %inner
  %pointers = getelementptr i8, ptr %here, <16 x i32> %places
  %gathered = call <16 x i32> @llvm.masked.gather.v16i32.v16p0(<16 x ptr> %pointers, i32 4, <16 x i1> %mask, <16 x i32> zeroinitializer)
  %gathered_at = getelementptr <16 x i32>, ptr %buffer, i64 %next_row
  store <16 x i32> %gathered, ptr %gathered_at, align 64
  %more_rows = icmp ult i64 %next_row, %words
  br i1 %more_rows, label %one_row, label %done

singly:
  %verdict = call i64 @gather_singly(ptr %context, ptr %buffer, i16 %wanted, i64 %words)
  ret i64 %verdict
done:
  ret i64 -1
}

; Makes `window` show the snapshot of the page around an address, if it may be read.
define preserve_allcc void @turn_page(ptr %context, i64 %address, ptr %window) nounwind {
entry:
  %on_snapshot = call ptr @pointer(ptr %context, i64 $ON_SNAPSHOT)
  %memory = call ptr @pointer(ptr %context, i64 $MEMORY)
  %host = call i64 %on_snapshot(i64 %address, i64 0, ptr %memory)
  %refused = icmp eq i64 %host, 0
  br i1 %refused, label %done, label %show
show:
  %last = or i64 %address, 4095
  %page = and i64 %address, -4096
  %shift = sub i64 %host, %page
  %shift_at = getelementptr i64, ptr %window, i64 1
  store i64 %last, ptr %window
  store i64 %shift, ptr %shift_at
  br label %done
done:
  ret void
}

; What compiled shaders call. Each function that is not internal is compiled once for all of them.
;
; For a warp's access, `buffer` holds rows of a word for each thread: accesses.py lists them. The
; row of the addresses' high words is there only if they are `wide`. An access returns -1, or else
; the lowest thread that faults, whose address it then leaves at the start of `buffer`.

declare i16 @llvm.cttz.i16(i16, i1)
declare i128 @llvm.umin.i128(i128, i128)
declare i128 @llvm.umax.i128(i128, i128)
declare i128 @llvm.smin.i128(i128, i128)
declare i128 @llvm.smax.i128(i128, i128)

; An offset into RAM, or at least RAM's size if the access faults.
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
  %memory = call ptr @pointer(ptr %context, i64 $MEMORY)
  %walked = call i64 %on_miss(i64 %address, i64 %flag, ptr %memory)
  ret i64 %walked
done:
  ret i64 %offset
}

define internal ptr @cell(ptr %buffer, i64 %row, i16 %thread) alwaysinline {
  %at = getelementptr [16 x i32], ptr %buffer, i64 %row, i16 %thread
  ret ptr %at
}

define internal i64 @address_of(ptr %buffer, i16 %thread, i1 %wide) alwaysinline {
  %low_at = call ptr @cell(ptr %buffer, i64 $LOW_ROW, i16 %thread)
  %high_at = call ptr @cell(ptr %buffer, i64 $HIGH_ROW, i16 %thread)
  %low_word = load i32, ptr %low_at
  %any_word = load i32, ptr %high_at
  %high_word = select i1 %wide, i32 %any_word, i32 0
  %low = zext i32 %low_word to i64
  %high = zext i32 %high_word to i64
  %raised = shl i64 %high, 32
  %address = or i64 %raised, %low
  ret i64 %address
}

; The wanted threads, less those whose address has its top bit set.
define internal i16 @taking_part(ptr %buffer, i16 %wanted, i1 %wide) alwaysinline {
  %row = call ptr @cell(ptr %buffer, i64 $HIGH_ROW, i16 0)
  %highs = load <16 x i32>, ptr %row, align 4
  %each = icmp sge <16 x i32> %highs, zeroinitializer
  %mask = bitcast <16 x i1> %each to i16
  %fewer = and i16 %wanted, %mask
  %threads = select i1 %wide, i16 %fewer, i16 %wanted
  ret i16 %threads
}

; Of an address or an offset: where the byte at a distance from it lies.
define internal i64 @onward(i64 %start, i64 %distance, i1 %wraps) alwaysinline {
  %moved = add i64 %start, %distance
  %inside = and i64 %moved, 15
  %outside = and i64 %start, -16
  %wrapped = or i64 %outside, %inside
  %place = select i1 %wraps, i64 %wrapped, i64 %moved
  ret i64 %place
}

; Gives each wanted thread two `offsets` in RAM: that of its first byte, and that of the page which
; its access runs on into, or else the same again.
define internal i64 @locate(ptr %context, ptr %buffer, i16 %wanted, i64 %size, i1 %wraps, i1 %wide, i1 %write, ptr %offsets) alwaysinline {
entry:
  %slot = select i1 %write, i64 $WRITE_TLB, i64 $READ_TLB
  %tlb = call ptr @pointer(ptr %context, i64 %slot)
  %ram_size = call i64 @get(ptr %context, i64 $RAM_SIZE)
  br label %next
next:
  %left = phi i16 [%wanted, %entry], [%others, %located]
  %finished = icmp eq i16 %left, 0
  br i1 %finished, label %done, label %first_page
first_page:
  %thread = call i16 @llvm.cttz.i16(i16 %left, i1 true)
  %less = sub i16 %left, 1
  %others = and i16 %left, %less
  %address = call i64 @address_of(ptr %buffer, i16 %thread, i1 %wide)
  %cached = call i64 @look_up(ptr %tlb, i64 %address)
  %hit = icmp ult i64 %cached, %ram_size
  br i1 %hit, label %found, label %miss, !prof !1
miss:
  %walked = call i64 @resolve(ptr %context, i64 %address, i1 %write)
  %allowed = icmp ult i64 %walked, %ram_size
  br i1 %allowed, label %found, label %refused
found:
  %first = phi i64 [%cached, %first_page], [%walked, %miss]
  %in_page = and i64 %address, 4095
  %reach = add i64 %in_page, %size
  %fits = icmp ule i64 %reach, 4096
  %stays = or i1 %fits, %wraps
  br i1 %stays, label %located, label %second_page, !prof !1
second_page:
  %page_end = or i64 %address, 4095
  %following = add i64 %page_end, 1
  %beyond = call i64 @resolve(ptr %context, i64 %following, i1 %write)
  %also_allowed = icmp ult i64 %beyond, %ram_size
  br i1 %also_allowed, label %located, label %refused
located:
  %second = phi i64 [%first, %found], [%beyond, %second_page]
  %first_at = getelementptr [2 x i64], ptr %offsets, i16 %thread, i64 0
  %second_at = getelementptr [2 x i64], ptr %offsets, i16 %thread, i64 1
  store i64 %first, ptr %first_at
  store i64 %second, ptr %second_at
  br label %next
refused:
  store i64 %address, ptr %buffer
  %culprit = zext i16 %thread to i64
  ret i64 %culprit
done:
  ret i64 -1
}

; Moves one located thread's bytes between RAM and its cells from `row` on, `unit` at a time.
define internal void @copy(ptr %context, ptr %buffer, i64 %row, i16 %thread, ptr %offsets, i64 %size, i1 %wraps, i1 %write, i64 %unit) alwaysinline {
entry:
  %ram = call ptr @pointer(ptr %context, i64 $RAM)
  %cells = call ptr @cell(ptr %buffer, i64 %row, i16 %thread)
  %first_at = getelementptr [2 x i64], ptr %offsets, i16 %thread, i64 0
  %second_at = getelementptr [2 x i64], ptr %offsets, i16 %thread, i64 1
  %first = load i64, ptr %first_at
  %second = load i64, ptr %second_at
  %may_cross = xor i1 %wraps, true
  %marks_second = and i1 %write, %may_cross
  call void @mark(ptr %context, i64 %first, i1 %write)
  call void @mark(ptr %context, i64 %second, i1 %marks_second)
  %in_page = and i64 %first, 4095
  %head = sub i64 4096, %in_page
  br label %piece
piece:
  %distance = phi i64 [0, %entry], [%further, %piece]
  %near = call i64 @onward(i64 %first, i64 %distance, i1 %wraps)
  %past_head = icmp uge i64 %distance, %head
  %crossed = and i1 %past_head, %may_cross
  %in_tail = sub i64 %distance, %head
  %far = add i64 %second, %in_tail
  %offset = select i1 %crossed, i64 %far, i64 %near
  %in_ram = getelementptr i8, ptr %ram, i64 %offset
  %word = lshr i64 %distance, 2
  %byte = and i64 %distance, 3
  %in_buffer = getelementptr [64 x i8], ptr %cells, i64 %word, i64 %byte
  %from = select i1 %write, ptr %in_buffer, ptr %in_ram
  %to = select i1 %write, ptr %in_ram, ptr %in_buffer
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %unit, i1 false)
  %further = add i64 %distance, %unit
  %more = icmp ult i64 %further, %size
  br i1 %more, label %piece, label %done
done:
  ret void
}

define internal void @clear_data(ptr %buffer) alwaysinline {
  %rows = call ptr @cell(ptr %buffer, i64 $DATA_ROW, i16 0)
  call void @llvm.memset.p0.i64(ptr %rows, i8 0, i64 256, i1 false)
  ret void
}

; Loads or stores thread by thread.
define internal i64 @move(ptr %context, ptr %buffer, i16 %asked, i64 %size, i1 %wraps, i1 %wide, i1 %write, i64 %unit) alwaysinline {
entry:
  %offsets = alloca [32 x i64]
  %wanted = call i16 @taking_part(ptr %buffer, i16 %asked, i1 %wide)
  %verdict = call i64 @locate(ptr %context, ptr %buffer, i16 %wanted, i64 %size, i1 %wraps, i1 %wide, i1 %write, ptr %offsets)
  %allowed = icmp slt i64 %verdict, 0
  br i1 %allowed, label %next, label %done
next:
  %left = phi i16 [%wanted, %entry], [%others, %one]
  %finished = icmp eq i16 %left, 0
  br i1 %finished, label %done, label %one
one:
  %thread = call i16 @llvm.cttz.i16(i16 %left, i1 true)
  %less = sub i16 %left, 1
  %others = and i16 %left, %less
  call void @copy(ptr %context, ptr %buffer, i64 $DATA_ROW, i16 %thread, ptr %offsets, i64 %size, i1 %wraps, i1 %write, i64 %unit)
  br label %next
done:
  ret i64 %verdict
}

define i64 @load_bytes(ptr %context, ptr %buffer, i16 %wanted, i64 %size, i1 %wraps, i1 %wide) nounwind {
  call void @clear_data(ptr %buffer)
  %verdict = call i64 @move(ptr %context, ptr %buffer, i16 %wanted, i64 %size, i1 %wraps, i1 %wide, i1 false, i64 1)
  ret i64 %verdict
}

define i64 @store_bytes(ptr %context, ptr %buffer, i16 %wanted, i64 %size, i1 %wraps, i1 %wide) nounwind {
  %verdict = call i64 @move(ptr %context, ptr %buffer, i16 %wanted, i64 %size, i1 %wraps, i1 %wide, i1 true, i64 1)
  ret i64 %verdict
}

define internal i64 @store_words_singly(ptr %context, ptr %buffer, i16 %wanted, i64 %size) noinline {
  %verdict = call i64 @move(ptr %context, ptr %buffer, i16 %wanted, i64 %size, i1 true, i1 false, i1 true, i64 4)
  ret i64 %verdict
}

define internal i64 @load_words_singly(ptr %context, ptr %buffer, i16 %wanted, i64 %size) noinline {
  call void @clear_data(ptr %buffer)
  %verdict = call i64 @move(ptr %context, ptr %buffer, i16 %wanted, i64 %size, i1 true, i1 false, i1 false, i64 4)
  ret i64 %verdict
}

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

; The four words that each of some threads finds at its hop from `corner`. The hops are read as
; volatile, since that is quicker than taking a vector apart.
define internal <4 x i32> @of_one(ptr %corner, ptr %hops, i64 %thread) alwaysinline {
  %hop_at = getelementptr i32, ptr %hops, i64 %thread
  %hop = load volatile i32, ptr %hop_at
  %at = getelementptr i8, ptr %corner, i32 %hop
  %words = load <4 x i32>, ptr %at, align 16
  ret <4 x i32> %words
}

define internal <8 x i32> @of_two(ptr %corner, ptr %hops, i64 %first) alwaysinline {
  %second = add i64 %first, 1
  %a = call <4 x i32> @of_one(ptr %corner, ptr %hops, i64 %first)
  %b = call <4 x i32> @of_one(ptr %corner, ptr %hops, i64 %second)
  %both = shufflevector <4 x i32> %a, <4 x i32> %b, $FIRST_8
  ret <8 x i32> %both
}

define internal <16 x i32> @of_four(ptr %corner, ptr %hops, i64 %first) alwaysinline {
  %third = add i64 %first, 2
  %a = call <8 x i32> @of_two(ptr %corner, ptr %hops, i64 %first)
  %b = call <8 x i32> @of_two(ptr %corner, ptr %hops, i64 %third)
  %both = shufflevector <8 x i32> %a, <8 x i32> %b, $THREADS
  ret <16 x i32> %both
}

define internal <32 x i32> @of_eight(ptr %corner, ptr %hops, i64 %first) alwaysinline {
  %fifth = add i64 %first, 4
  %a = call <16 x i32> @of_four(ptr %corner, ptr %hops, i64 %first)
  %b = call <16 x i32> @of_four(ptr %corner, ptr %hops, i64 %fifth)
  %both = shufflevector <16 x i32> %a, <16 x i32> %b, $FIRST_32
  ret <32 x i32> %both
}

; Each thread's word from one row, or from the next if bit 2 of its address is set.
define internal <16 x i32> @either(ptr %rows, i64 %row, <16 x i32> %addresses) alwaysinline {
  %even_at = getelementptr <16 x i32>, ptr %rows, i64 %row
  %odd_at = getelementptr <16 x i32>, ptr %even_at, i64 1
  %even = load <16 x i32>, ptr %even_at, align 64
  %odd = load <16 x i32>, ptr %odd_at, align 64
  %bits = and <16 x i32> %addresses, splat (i32 4)
  %is_even = icmp eq <16 x i32> %bits, zeroinitializer
  %words = select <16 x i1> %is_even, <16 x i32> %even, <16 x i32> %odd
  ret <16 x i32> %words
}

; Nearly always, a warp reads from the run of adjacent pages around its first wanted thread's address.
; Mostly it reads one address, or neighbouring ones, which the host can do without gathering.
define i64 @load_words(ptr %context, ptr %buffer, i16 %wanted, i64 %size) nounwind {
entry:
  %sorted = alloca <64 x i32>, align 64
  %rows = getelementptr <16 x i32>, ptr %buffer, i64 $DATA_ROW
  %words = lshr i64 %size, 2
  %addresses = load <16 x i32>, ptr %buffer, align 64
  %or_last = or i16 %wanted, -32768
  %lane = call i16 @llvm.cttz.i16(i16 %or_last, i1 true)
  %first_at = getelementptr i32, ptr %buffer, i16 %lane
  %first = load i32, ptr %first_at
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
  br i1 %whole, label %try_same, label %fours

try_same:
  %same = call i1 @all_equal(<16 x i32> %steps, <16 x i32> zeroinitializer)
  br i1 %same, label %broadcast, label %try_row
broadcast:
  %word_index = phi i64 [0, %try_same], [%word_row, %broadcast]
  %word_row = add i64 %word_index, 1
  %word_distance = shl i64 %word_index, 2
  %word_offset = call i64 @onward(i64 %offset, i64 %word_distance, i1 true)
  %word_at = getelementptr i8, ptr %ram, i64 %word_offset
  %word = load i32, ptr %word_at
  %copies = call <16 x i32> @spread(i32 %word)
  %copies_at = getelementptr <16 x i32>, ptr %buffer, i64 %word_row
  store <16 x i32> %copies, ptr %copies_at, align 64
  %more_words = icmp ult i64 %word_row, %words
  br i1 %more_words, label %broadcast, label %done

try_row:
  %single = icmp eq i64 %words, 1
  %by_word = shl $THREADS, splat (i32 2)
  %adjacent = call i1 @all_equal(<16 x i32> %steps, <16 x i32> %by_word)
  %is_row = and i1 %single, %adjacent
  br i1 %is_row, label %row, label %fours
row:
  %row_words = load <16 x i32>, ptr %here, align 4
  store <16 x i32> %row_words, ptr %rows, align 64
  br label %done

; Otherwise each thread's aligned four words are loaded, and sorted into rows.
fours:
  %mask = bitcast i16 %wanted to <16 x i1>
  %skew = and i32 %first, 15
  %back = sub i32 0, %skew
  %corner = getelementptr i8, ptr %here, i32 %back
  %corners = and <16 x i32> %firsts, splat (i32 -16)
  %outer = and <16 x i32> %addresses, splat (i32 -16)
  %any_hops = sub <16 x i32> %outer, %corners
  %hops = select <16 x i1> %mask, <16 x i32> %any_hops, <16 x i32> zeroinitializer
  %by_four = shl $THREADS, splat (i32 4)
  %spaced = call i1 @all_equal(<16 x i32> %hops, <16 x i32> %by_four)
  br i1 %spaced, label %together, label %scattered
together:
  %block = load <64 x i32>, ptr %corner, align 16
  br label %sort
scattered:
  store volatile <16 x i32> %hops, ptr %rows, align 64
  %lower = call <32 x i32> @of_eight(ptr %corner, ptr %rows, i64 0)
  %upper = call <32 x i32> @of_eight(ptr %corner, ptr %rows, i64 8)
  %joined = shufflevector <32 x i32> %lower, <32 x i32> %upper, $FIRST_64
  br label %sort
sort:
  %all = phi <64 x i32> [%block, %together], [%joined, %scattered]
  %parts = shufflevector <64 x i32> %all, <64 x i32> poison, $BY_WORD
  %skews = and <16 x i32> %addresses, splat (i32 12)
  %unskewed = call i1 @all_equal(<16 x i32> %skews, <16 x i32> zeroinitializer)
  %is_plain = and i1 %unskewed, %whole
  br i1 %is_plain, label %plain, label %skewed
plain:
  store <64 x i32> %parts, ptr %rows, align 64
  br label %done
skewed:
  store <64 x i32> %parts, ptr %sorted, align 64
  br label %one_row
one_row:
  %index = phi i64 [0, %skewed], [%next_row, %one_row]
  %moving = phi <16 x i32> [%addresses, %skewed], [%moved, %one_row]
  %next_row = add i64 %index, 1
  %moved = add <16 x i32> %moving, splat (i32 4)
  %early = call <16 x i32> @either(ptr %sorted, i64 0, <16 x i32> %moving)
  %late = call <16 x i32> @either(ptr %sorted, i64 2, <16 x i32> %moving)
  %eights = and <16 x i32> %moving, splat (i32 8)
  %is_early = icmp eq <16 x i32> %eights, zeroinitializer
  %chosen = select <16 x i1> %is_early, <16 x i32> %early, <16 x i32> %late
  %kept = select <16 x i1> %mask, <16 x i32> %chosen, <16 x i32> zeroinitializer
  %kept_at = getelementptr <16 x i32>, ptr %buffer, i64 %next_row
  store <16 x i32> %kept, ptr %kept_at, align 64
  %more_rows = icmp ult i64 %next_row, %words
  br i1 %more_rows, label %one_row, label %done

singly:
  %verdict = call i64 @load_words_singly(ptr %context, ptr %buffer, i16 %wanted, i64 %size)
  ret i64 %verdict
done:
  ret i64 -1
}

; Mostly a whole warp writes into one page: single words, or aligned fours that lie side by side.
define i64 @store_words(ptr %context, ptr %buffer, i16 %wanted, i64 %size) nounwind {
entry:
  %rows = getelementptr <16 x i32>, ptr %buffer, i64 $DATA_ROW
  %addresses = load <16 x i32>, ptr %buffer, align 64
  %first = load i32, ptr %buffer
  %firsts = call <16 x i32> @spread(i32 %first)
  %steps = sub <16 x i32> %addresses, %firsts
  %differences = xor <16 x i32> %addresses, %firsts
  %other_pages = and <16 x i32> %differences, splat (i32 -4096)
  %one_page = call i1 @all_equal(<16 x i32> %other_pages, <16 x i32> zeroinitializer)
  %whole = icmp eq i16 %wanted, -1
  %address = zext i32 %first to i64
  %tlb = call ptr @pointer(ptr %context, i64 $WRITE_TLB)
  %offset = call i64 @look_up(ptr %tlb, i64 %address)
  %ram_size = call i64 @get(ptr %context, i64 $RAM_SIZE)
  %hit = icmp ult i64 %offset, %ram_size
  %simple = and i1 %one_page, %whole
  %quick = and i1 %simple, %hit
  br i1 %quick, label %classify, label %singly, !prof !1
classify:
  call void @mark(ptr %context, i64 %offset, i1 true)
  %ram = call ptr @pointer(ptr %context, i64 $RAM)
  %here = getelementptr i8, ptr %ram, i64 %offset
  switch i64 %size, label %singly [i64 4, label %word i64 16, label %try_fours]
word:
  %thread = phi i16 [0, %classify], [%next, %word]
  %its_address = call i64 @address_of(ptr %buffer, i16 %thread, i1 false)
  %step = sub i64 %its_address, %address
  %from = call ptr @cell(ptr %buffer, i64 $DATA_ROW, i16 %thread)
  %to = getelementptr i8, ptr %here, i64 %step
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 4, i1 false)
  %next = add i16 %thread, 1
  %more = icmp ult i16 %next, 16
  br i1 %more, label %word, label %done
try_fours:
  %by_four = shl $THREADS, splat (i32 4)
  %spaced = call i1 @all_equal(<16 x i32> %steps, <16 x i32> %by_four)
  %skew = and i32 %first, 15
  %unskewed = icmp eq i32 %skew, 0
  %is_block = and i1 %spaced, %unskewed
  br i1 %is_block, label %block, label %singly
block:
  %parts = load <64 x i32>, ptr %rows, align 64
  %all = shufflevector <64 x i32> %parts, <64 x i32> poison, $BY_THREAD
  store <64 x i32> %all, ptr %here, align 16
  br label %done
singly:
  %verdict = call i64 @store_words_singly(ptr %context, ptr %buffer, i16 %wanted, i64 %size)
  ret i64 %verdict
done:
  ret i64 -1
}

; A thread's four words from `row` on as one number, with its `spare` top bits shifted out.
define internal i128 @operand(ptr %buffer, i64 %row, i16 %thread, i128 %spare) alwaysinline {
  %cells = call ptr @cell(ptr %buffer, i64 %row, i16 %thread)
  %rows = load <49 x i32>, ptr %cells, align 4
  %words = shufflevector <49 x i32> %rows, <49 x i32> poison, <4 x i32> <i32 0, i32 16, i32 32, i32 48>
  %number = bitcast <4 x i32> %words to i128
  %raised = shl i128 %number, %spare
  ret i128 %raised
}

; What each `ir.Update` makes of the old value, in its order.
define internal i128 @updated(i32 %how, i128 %old, i128 %a, i128 %b) alwaysinline {
  %same = icmp eq i128 %old, %a
  %sum = add i128 %old, %a
  %difference = sub i128 %old, %a
  %swapped = select i1 %same, i128 %b, i128 %old
  %umin = call i128 @llvm.umin.i128(i128 %old, i128 %a)
  %umax = call i128 @llvm.umax.i128(i128 %old, i128 %a)
  %smin = call i128 @llvm.smin.i128(i128 %old, i128 %a)
  %smax = call i128 @llvm.smax.i128(i128 %old, i128 %a)
  %both = and i128 %old, %a
  %either = or i128 %old, %a
  %differing = xor i128 %old, %a
  %to0 = insertelement <11 x i128> poison, i128 %sum, i32 0
  %to1 = insertelement <11 x i128> %to0, i128 %difference, i32 1
  %to2 = insertelement <11 x i128> %to1, i128 %a, i32 2
  %to3 = insertelement <11 x i128> %to2, i128 %swapped, i32 3
  %to4 = insertelement <11 x i128> %to3, i128 %umin, i32 4
  %to5 = insertelement <11 x i128> %to4, i128 %umax, i32 5
  %to6 = insertelement <11 x i128> %to5, i128 %smin, i32 6
  %to7 = insertelement <11 x i128> %to6, i128 %smax, i32 7
  %to8 = insertelement <11 x i128> %to7, i128 %both, i32 8
  %to9 = insertelement <11 x i128> %to8, i128 %either, i32 9
  %all = insertelement <11 x i128> %to9, i128 %differing, i32 10
  %new = extractelement <11 x i128> %all, i32 %how
  ret i128 %new
}

; Waits until other host threads have finished all earlier chunks, so that warps take their turns
; in order. `chunks_ahead` counts those that are not yet known to be done.
define internal void @await_turn(ptr %context, ptr %chunks_ahead) alwaysinline {
entry:
  %chunks_done = getelementptr i64, ptr %context, i64 $CHUNKS_DONE
  br label %count
count:
  %ahead = load i64, ptr %chunks_ahead
  %is_first = icmp eq i64 %ahead, 0
  br i1 %is_first, label %done, label %look
look:
  %last = sub i64 %ahead, 1
  %flag_at = getelementptr i8, ptr %chunks_done, i64 %last
  %flag = load atomic i8, ptr %flag_at acquire, align 1
  %passed = zext i8 %flag to i64
  %fewer = sub i64 %ahead, %passed
  store i64 %fewer, ptr %chunks_ahead
  br label %count
done:
  ret void
}

; Only one host thread has its turn at a time, so the host's own atomics are not needed.
define i64 @atomic(ptr %context, ptr %buffer, i16 %asked, i64 %size, i1 %wraps, i1 %wide, i32 %how, ptr %chunks_ahead) nounwind {
entry:
  %offsets = alloca [32 x i64]
  %wanted = call i16 @taking_part(ptr %buffer, i16 %asked, i1 %wide)
  call void @await_turn(ptr %context, ptr %chunks_ahead)
  call void @clear_data(ptr %buffer)
  %bits = shl i64 %size, 3
  %spare_bits = sub i64 128, %bits
  %spare = zext i64 %spare_bits to i128
  %verdict = call i64 @locate(ptr %context, ptr %buffer, i16 %wanted, i64 %size, i1 %wraps, i1 %wide, i1 true, ptr %offsets)
  %allowed = icmp slt i64 %verdict, 0
  br i1 %allowed, label %next, label %done
next:
  %left = phi i16 [%wanted, %entry], [%others, %put_back]
  %finished = icmp eq i16 %left, 0
  br i1 %finished, label %done, label %one
one:
  %thread = call i16 @llvm.cttz.i16(i16 %left, i1 true)
  %less = sub i16 %left, 1
  %others = and i16 %left, %less
  call void @copy(ptr %context, ptr %buffer, i64 $DATA_ROW, i16 %thread, ptr %offsets, i64 %size, i1 %wraps, i1 false, i64 1)
  %old = call i128 @operand(ptr %buffer, i64 $DATA_ROW, i16 %thread, i128 %spare)
  %a = call i128 @operand(ptr %buffer, i64 $A_ROW, i16 %thread, i128 %spare)
  %b = call i128 @operand(ptr %buffer, i64 $B_ROW, i16 %thread, i128 %spare)
  %raised = call i128 @updated(i32 %how, i128 %old, i128 %a, i128 %b)
  %new = lshr i128 %raised, %spare
  %words = bitcast i128 %new to <4 x i32>
  br label %spill
spill:
  %index = phi i64 [0, %one], [%next_index, %spill]
  %word = extractelement <4 x i32> %words, i64 %index
  %row = add i64 %index, $A_ROW
  %word_at = call ptr @cell(ptr %buffer, i64 %row, i16 %thread)
  store i32 %word, ptr %word_at
  %next_index = add i64 %index, 1
  %more = icmp ult i64 %next_index, 4
  br i1 %more, label %spill, label %put_back
put_back:
  call void @copy(ptr %context, ptr %buffer, i64 $A_ROW, i16 %thread, ptr %offsets, i64 %size, i1 %wraps, i1 true, i64 1)
  br label %next
done:
  ret i64 %verdict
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

; The rest serves windows.py.

; An access that may miss, cross a page or dirty one. It goes through `buffer`, or faults whole.
define internal i1 @transfer(ptr %context, i64 %address, i64 %size, i1 %write, ptr %buffer) noinline {
entry:
  %is_void = icmp slt i64 %address, 0
  br i1 %is_void, label %void, label %locate
void:
  call void @llvm.memset.p0.i64(ptr %buffer, i8 0, i64 %size, i1 false)
  ret i1 true
locate:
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
  ret i1 true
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
  ret i1 true
done:
  ret i1 false
}

define preserve_allcc void @store_slowly(ptr %context, i64 %address, i64 %size, ptr %buffer, ptr %verdict) nounwind {
  %allowed = call i1 @transfer(ptr %context, i64 %address, i64 %size, i1 true, ptr %buffer)
  store i1 %allowed, ptr %verdict
  ret void
}

; How many bytes of pages, from `page` on in one direction, the TLB puts at the address plus `shift`.
define internal i64 @reach(ptr %context, i64 %page, i64 %shift, i1 %upward) noinline {
entry:
  %tlb = call ptr @pointer(ptr %context, i64 $READ_TLB)
  %ram_size = call i64 @get(ptr %context, i64 $RAM_SIZE)
  br label %hop
hop:
  %bytes = phi i64 [0, %entry], [%further, %extend]
  %back = sub i64 0, %bytes
  %distance = select i1 %upward, i64 %bytes, i64 %back
  %address = add i64 %page, %distance
  %word = call i64 @entry(ptr %tlb, i64 %address)
  %offset = call i64 @translate(i64 %word, i64 %address)
  %wanted = add i64 %address, %shift
  %hit = icmp ult i64 %offset, %ram_size
  %adjacent = icmp eq i64 %offset, %wanted
  %near = icmp ult i64 %bytes, 33554432
  %usable = and i1 %hit, %adjacent
  %goes_on = and i1 %usable, %near
  br i1 %goes_on, label %extend, label %done
extend:
  %below = lshr i64 %word, 48
  %field = select i1 %upward, i64 %word, i64 %below
  %others = and i64 %field, 4095
  %pages = add i64 %others, 1
  %run = shl i64 %pages, 12
  %further = add i64 %bytes, %run
  br label %hop
done:
  ret i64 %bytes
}

; Makes a window show the adjacent pages around a burst, if they go on for `extent` bytes beyond it.
; If not, it shows nothing.
define internal i1 @show(ptr %context, i64 %start, i64 %size, i64 %extent, ptr %window) alwaysinline {
entry:
  %room_at = getelementptr i64, ptr %window, i64 1
  %shift_at = getelementptr i64, ptr %window, i64 2
  store i64 0, ptr %room_at
  %tlb = call ptr @pointer(ptr %context, i64 $READ_TLB)
  %offset = call i64 @look_up(ptr %tlb, i64 %start)
  %shift = sub i64 %offset, %start
  %page = and i64 %start, -4096
  %above = call i64 @reach(ptr %context, i64 %page, i64 %shift, i1 true)
  %in_page = and i64 %start, 4095
  %needed = add i64 %in_page, %size
  %available = call i64 @llvm.usub.sat.i64(i64 %above, i64 %extent)
  %fits = icmp ule i64 %needed, %available
  br i1 %fits, label %direct, label %done
direct:
  %previous = sub i64 %page, 4096
  %below = call i64 @reach(ptr %context, i64 %previous, i64 %shift, i1 false)
  %first = sub i64 %page, %below
  %length = add i64 %above, %below
  %last = sub i64 %length, %size
  %room = add i64 %last, 1
  %ram = call i64 @get(ptr %context, i64 $RAM)
  %to_ram = add i64 %ram, %shift
  store i64 %first, ptr %window
  store i64 %room, ptr %room_at
  store i64 %to_ram, ptr %shift_at
  br label %done
done:
  ret i1 %fits
}

; Makes a window show a burst: in RAM if its pages are adjacent there, and otherwise, for this once,
; in `buffer`. The plan holds the burst's size, its count of loads, and each load's offset and size.
; The verdict is the first load that faults, or else the count.
define preserve_allcc void @move_window(ptr %context, i64 %start, ptr %plan, ptr %window, ptr %buffer, ptr %verdict) nounwind {
entry:
  %shift_at = getelementptr i64, ptr %window, i64 2
  %size = call i64 @planned(ptr %plan, i64 0)
  %count = call i64 @planned(ptr %plan, i64 1)
  %fits = call i1 @show(ptr %context, i64 %start, i64 %size, i64 0, ptr %window)
  br i1 %fits, label %direct, label %indirect
direct:
  store i64 %count, ptr %verdict
  ret void
indirect:
  %host = ptrtoint ptr %buffer to i64
  %to_buffer = sub i64 %host, %start
  store i64 %to_buffer, ptr %shift_at
  br label %copy
copy:
  %index = phi i64 [0, %indirect], [%next, %copy]
  %twice = shl i64 %index, 1
  %offset_word = add i64 %twice, 2
  %size_word = add i64 %twice, 3
  %own_offset = call i64 @planned(ptr %plan, i64 %offset_word)
  %own_size = call i64 @planned(ptr %plan, i64 %size_word)
  %address = add i64 %start, %own_offset
  %place = getelementptr i8, ptr %buffer, i64 %own_offset
  %allowed = call i1 @transfer(ptr %context, i64 %address, i64 %own_size, i1 false, ptr %place)
  %step = zext i1 %allowed to i64
  %next = add i64 %index, %step
  %more = icmp ult i64 %next, %count
  %again = and i1 %allowed, %more
  br i1 %again, label %copy, label %done
done:
  store i64 %next, ptr %verdict
  ret void
}

define internal i64 @planned(ptr %plan, i64 %index) alwaysinline {
  %at = getelementptr i16, ptr %plan, i64 %index
  %short = load i16, ptr %at
  %word = zext i16 %short to i64
  ret i64 %word
}

; The rest serves gangs.

define preserve_allcc void @widen_window(ptr %context, i64 %start, i64 %size, i64 %extent, ptr %window) nounwind {
  %fits = call i1 @show(ptr %context, i64 %start, i64 %size, i64 %extent, ptr %window)
  ret void
}

define internal i1 @put_all(ptr %context, ptr %scattered, i64 %size, ptr %log) alwaysinline {
entry:
  %padded = add i64 %size, 3
  %stride = and i64 %padded, -4
  %words = getelementptr i8, ptr %scattered, i64 64
  br label %one
one:
  %thread = phi i64 [0, %entry], [%next, %one]
  %address_at = getelementptr i64, ptr %scattered, i64 %thread
  %address = load i64, ptr %address_at
  %distance = mul i64 %thread, %stride
  %data = getelementptr i8, ptr %words, i64 %distance
  %stored = call i1 @put(ptr %context, i64 %address, ptr %data, i64 %size, ptr %log)
  %next = add i64 %thread, 1
  %more = icmp ult i64 %next, $GANG
  %again = and i1 %stored, %more
  br i1 %again, label %one, label %done
done:
  ret i1 %stored
}

; `scattered` has each thread's address, and from byte 64 on their words. Gives 0 if one fails.
define i64 @put_each(ptr %context, ptr %scattered, i64 %size, ptr %log) nounwind {
entry:
  switch i64 %size, label %other [i64 4, label %word i64 16, label %vector]
word:
  %words = call i1 @put_all(ptr %context, ptr %scattered, i64 4, ptr %log)
  br label %done
vector:
  %vectors = call i1 @put_all(ptr %context, ptr %scattered, i64 16, ptr %log)
  br label %done
other:
  %others = call i1 @put_all(ptr %context, ptr %scattered, i64 %size, ptr %log)
  br label %done
done:
  %stored = phi i1 [%words, %word], [%vectors, %vector], [%others, %other]
  %verdict = zext i1 %stored to i64
  ret i64 %verdict
}

define i64 @undo(ptr %context, ptr %log) nounwind {
entry:
  %all = load i64, ptr %log
  br label %next
next:
  %used = phi i64 [%all, %entry], [%less, %one]
  %any = icmp ne i64 %used, 0
  br i1 %any, label %one, label %done
one:
  %old = getelementptr i8, ptr %log, i64 %used
  %place_at = getelementptr i8, ptr %old, i64 64
  %size_at = getelementptr i8, ptr %old, i64 72
  %place = load ptr, ptr %place_at
  %size = load i64, ptr %size_at
  call void @llvm.memcpy.p0.p0.i64(ptr %place, ptr %old, i64 %size, i1 false)
  %less = sub i64 %used, 128
  br label %next
done:
  ret i64 0
}

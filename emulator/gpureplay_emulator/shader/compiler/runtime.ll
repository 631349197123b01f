; The slow paths of loads and stores, compiled once for all shaders.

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

; An access that may miss, cross a page or dirty one. It goes through `buffer`, or faults whole.
define internal i1 @transfer(ptr %context, i64 %address, i64 %size, i1 %write, ptr %buffer) noinline {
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

; Makes a window show a burst: in RAM if its pages are adjacent there, and otherwise, for this once,
; in `buffer`. The plan holds the burst's size, its count of loads, and each load's offset and size.
; The verdict is the first load that faults, or else the count.
define preserve_allcc void @move_window(ptr %context, i64 %start, ptr %plan, ptr %window, ptr %buffer, ptr %verdict) nounwind {
entry:
  %room_at = getelementptr i64, ptr %window, i64 1
  %shift_at = getelementptr i64, ptr %window, i64 2
  %size = call i64 @planned(ptr %plan, i64 0)
  %count = call i64 @planned(ptr %plan, i64 1)
  %tlb = call ptr @pointer(ptr %context, i64 $READ_TLB)
  %offset = call i64 @look_up(ptr %tlb, i64 %start)
  %shift = sub i64 %offset, %start
  %page = and i64 %start, -4096
  %above = call i64 @reach(ptr %context, i64 %page, i64 %shift, i1 true)
  %in_page = and i64 %start, 4095
  %needed = add i64 %in_page, %size
  %fits = icmp ule i64 %needed, %above
  br i1 %fits, label %direct, label %indirect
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
  store i64 %count, ptr %verdict
  ret void
indirect:
  %host = ptrtoint ptr %buffer to i64
  %to_buffer = sub i64 %host, %start
  store i64 0, ptr %room_at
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

; What a probe calls. probe.py declares the variables, and native/probe.cpp fills and reads them.
declare i1 @llvm.nvvm.isspacep.shared(ptr)
declare i1 @llvm.nvvm.isspacep.local(ptr)

; Whether one of the application's allocations holds these bytes. The table has a count, and then their ends in order.
define internal i1 @passsearch_is_live(i64 %first, i64 %end) alwaysinline {
entry:
  %count = load i64, ptr addrspace(1) @passsearch_probe_ranges
  br label %search
search:
  %low = phi i64 [0, %entry], [%next_low, %halve]
  %high = phi i64 [%count, %entry], [%next_high, %halve]
  %is_open = icmp ult i64 %low, %high
  br i1 %is_open, label %try, label %no
try:
  %sum = add i64 %low, %high
  %middle = lshr i64 %sum, 1
  %start_at = getelementptr [2 x i64], ptr addrspace(1) @passsearch_probe_ranges, i64 %middle, i64 1
  %stop_at = getelementptr i64, ptr addrspace(1) %start_at, i64 1
  %start = load i64, ptr addrspace(1) %start_at
  %stop = load i64, ptr addrspace(1) %stop_at
  %is_before = icmp ult i64 %first, %start
  %is_after = icmp uge i64 %first, %stop
  %is_elsewhere = or i1 %is_before, %is_after
  br i1 %is_elsewhere, label %halve, label %found
halve:
  %above = add i64 %middle, 1
  %next_low = select i1 %is_after, i64 %above, i64 %low
  %next_high = select i1 %is_after, i64 %high, i64 %middle
  br label %search
found:
  %fits = icmp ule i64 %end, %stop
  ret i1 %fits
no:
  ret i1 false
}

; It looks first, so that threads rarely queue for the word.
define internal void @passsearch_raise(i64 %word, i64 %value) alwaysinline {
  %at = getelementptr i64, ptr addrspace(1) @passsearch_probe_spans, i64 %word
  %held = load volatile i64, ptr addrspace(1) %at
  %is_greater = icmp ugt i64 %value, %held
  br i1 %is_greater, label %raise, label %done
raise:
  atomicrmw umax ptr addrspace(1) %at, i64 %value syncscope("device") monotonic
  br label %done
done:
  ret void
}

; Widens a span, and returns the address to use instead. A span's start is kept inverted, so that it can begin as zeros.
define ptr @passsearch_touch(ptr %pointer, i64 %size, i64 %alignment, i64 %word, i32 %writes) noinline {
  %is_shared = call i1 @llvm.nvvm.isspacep.shared(ptr %pointer)
  %is_local = call i1 @llvm.nvvm.isspacep.local(ptr %pointer)
  %is_own = or i1 %is_shared, %is_local
  br i1 %is_own, label %keep, label %check
check:
  %first = ptrtoint ptr %pointer to i64
  %end = add i64 %first, %size
  %mask = sub i64 %alignment, 1
  %excess = and i64 %first, %mask
  %is_aligned = icmp eq i64 %excess, 0
  %is_live = call i1 @passsearch_is_live(i64 %first, i64 %end)
  %is_valid = and i1 %is_aligned, %is_live
  br i1 %is_valid, label %note, label %divert
note:
  %inverted = xor i64 %first, -1
  %second = add i64 %word, 1
  call void @passsearch_raise(i64 %word, i64 %inverted)
  call void @passsearch_raise(i64 %second, i64 %end)
  %reads = icmp eq i32 %writes, 0
  br i1 %reads, label %keep, label %divert
divert:
  %gets_zeros = icmp eq i32 %writes, 0
  %spare = select i1 %gets_zeros, ptr addrspace(1) @passsearch_probe_zeros, ptr addrspace(1) @passsearch_probe_sink
  %generic = addrspacecast ptr addrspace(1) %spare to ptr
  ret ptr %generic
keep:
  ret ptr %pointer
}

; A loop may wait for a store that the probe has dropped. The first of the spans' words says that some thread has given up.
define i1 @passsearch_gives_up(ptr %counter, i32 %limit) alwaysinline {
  %before = load i32, ptr %counter
  %turns = add i32 %before, 1
  store i32 %turns, ptr %counter
  %phase = and i32 %turns, 255
  %looks = icmp eq i32 %phase, 0
  br i1 %looks, label %look, label %on
look:
  %is_spent = icmp uge i32 %turns, %limit
  %flag = zext i1 %is_spent to i64
  call void @passsearch_raise(i64 0, i64 %flag)
  %held = load volatile i64, ptr addrspace(1) @passsearch_probe_spans
  %has_given_up = icmp ne i64 %held, 0
  ret i1 %has_given_up
on:
  ret i1 false
}

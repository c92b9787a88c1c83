; Runs one block's threads on one host thread: in a plain loop, or as fibers that take turns.
; translate.py appends @emulate.enter, which calls the kernel, and the constants @emulate.stack_bytes,
; @emulate.stacks and @emulate.deadlock.

; Set by launch.py. A log is a cursor and an end, both null unless the thread is traced.
@emulate.indices = external global [1024 x [3 x i32]]
@emulate.registers = external global [0 x i32]
@emulate.approximated = external global [0 x i8]
@emulate.logs = external global [1024 x [2 x ptr]]

@emulate.thread = internal global i32 0
@emulate.scheduler = internal global ptr null
; Each fiber's stack pointer, or null once it has ended.
@emulate.fibers = internal global [1024 x ptr] zeroinitializer
@emulate.live_threads = internal global i32 0
@emulate.has_progress = internal global i1 false

; Threads arrived, their true predicates, rounds done, and the first two as the last round left them.
%emulate.barrier = type { i32, i32, i32, i32, i32 }
@emulate.barriers = internal global [16 x %emulate.barrier] zeroinitializer

@emulate.live_lanes = internal global [32 x i32] zeroinitializer
@emulate.waiting_lanes = internal global [32 x i32] zeroinitializer
@emulate.masks = internal global [1024 x i32] zeroinitializer
@emulate.offers = internal global [1024 x i64] zeroinitializer
@emulate.members = internal global [1024 x i32] zeroinitializer
@emulate.inboxes = internal global [1024 x [32 x i64]] zeroinitializer

declare void @_exit(i32)

define void @emulate.loop(i32 %threads) {
entry:
  br label %next
next:
  %thread = phi i32 [0, %entry], [%following, %next]
  store i32 %thread, ptr @emulate.thread
  call void @emulate.enter()
  %following = add i32 %thread, 1
  %more = icmp ult i32 %following, %threads
  br i1 %more, label %next, label %done
done:
  ret void
}

; glibc's swapcontext would make a system call each time.
define internal void @emulate.switch(ptr %save, ptr %resume) naked noinline {
  call void asm sideeffect "
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi); mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret", ""()
  unreachable
}

define internal void @emulate.wait() alwaysinline {
  %thread = load i32, ptr @emulate.thread
  %fiber = getelementptr ptr, ptr @emulate.fibers, i32 %thread
  %scheduler = load ptr, ptr @emulate.scheduler
  call void @emulate.switch(ptr %fiber, ptr %scheduler)
  ret void
}

; Lets the others run, though this thread could go on.
define void @emulate.pause() noinline {
  store i1 true, ptr @emulate.has_progress
  call void @emulate.wait()
  ret void
}

define internal void @emulate.flip_lane(ptr %masks, i32 %thread) alwaysinline {
  %warp = lshr i32 %thread, 5
  %lane = and i32 %thread, 31
  %bit = shl i32 1, %lane
  %mask = getelementptr i32, ptr %masks, i32 %warp
  %old = load i32, ptr %mask
  %new = xor i32 %old, %bit
  store i32 %new, ptr %mask
  ret void
}

define internal i32 @emulate.increase(ptr %counter, i32 %step) alwaysinline {
  %old = load i32, ptr %counter
  %new = add i32 %old, %step
  store i32 %new, ptr %counter
  ret i32 %old
}

define internal void @emulate.fiber() noinline {
  %unused = alloca ptr
  call void @emulate.enter()
  %thread = load i32, ptr @emulate.thread
  call void @emulate.flip_lane(ptr @emulate.live_lanes, i32 %thread)
  call i32 @emulate.increase(ptr @emulate.live_threads, i32 -1)
  store i1 true, ptr @emulate.has_progress
  %fiber = getelementptr ptr, ptr @emulate.fibers, i32 %thread
  store ptr null, ptr %fiber
  %scheduler = load ptr, ptr @emulate.scheduler
  call void @emulate.switch(ptr %unused, ptr %scheduler)
  unreachable
}

define void @emulate.schedule(i32 %threads) {
entry:
  store i32 %threads, ptr @emulate.live_threads
  %stacks = load ptr, ptr @emulate.stacks
  %stack_bytes = load i32, ptr @emulate.stack_bytes
  br label %create
create:
  ; The first switch pops six registers, and returns into @emulate.fiber.
  %new = phi i32 [0, %entry], [%created, %create]
  %created = add i32 %new, 1
  %top_offset = mul i32 %created, %stack_bytes
  %top = getelementptr i8, ptr %stacks, i32 %top_offset
  %return = getelementptr ptr, ptr %top, i32 -2
  store ptr @emulate.fiber, ptr %return
  %start = getelementptr ptr, ptr %return, i32 -6
  %new_fiber = getelementptr ptr, ptr @emulate.fibers, i32 %new
  store ptr %start, ptr %new_fiber
  call void @emulate.flip_lane(ptr @emulate.live_lanes, i32 %new)
  %more_to_create = icmp ult i32 %created, %threads
  br i1 %more_to_create, label %create, label %round
round:
  store i1 false, ptr @emulate.has_progress
  br label %turn
turn:
  %thread = phi i32 [0, %round], [%following, %passed]
  %fiber = getelementptr ptr, ptr @emulate.fibers, i32 %thread
  %stack = load ptr, ptr %fiber
  %has_ended = icmp eq ptr %stack, null
  br i1 %has_ended, label %passed, label %resume
resume:
  store i32 %thread, ptr @emulate.thread
  call void @emulate.switch(ptr @emulate.scheduler, ptr %stack)
  br label %passed
passed:
  %following = add i32 %thread, 1
  %more = icmp ult i32 %following, %threads
  br i1 %more, label %turn, label %round_done
round_done:
  %live = load i32, ptr @emulate.live_threads
  %all_ended = icmp eq i32 %live, 0
  br i1 %all_ended, label %done, label %unfinished
unfinished:
  %has_progress = load i1, ptr @emulate.has_progress
  br i1 %has_progress, label %round, label %stuck
stuck:
  %status = load i32, ptr @emulate.deadlock
  call void @_exit(i32 %status)
  unreachable
done:
  ret void
}

; Waits for %count threads, or with 0 for all that have not ended. Returns their number, and their true predicates.
define internal { i32, i32 } @emulate.meet_block(i32 %name, i32 %count, i1 %predicate) noinline {
entry:
  %index = and i32 %name, 15
  %arrived = getelementptr %emulate.barrier, ptr @emulate.barriers, i32 %index
  %trues = getelementptr i32, ptr %arrived, i32 1
  %rounds = getelementptr i32, ptr %arrived, i32 2
  %result = getelementptr i32, ptr %arrived, i32 3
  %vote = zext i1 %predicate to i32
  call i32 @emulate.increase(ptr %arrived, i32 1)
  call i32 @emulate.increase(ptr %trues, i32 %vote)
  %own_round = load i32, ptr %rounds
  br label %check
check:
  %here = load i32, ptr %arrived
  %live = load i32, ptr @emulate.live_threads
  %wants_all = icmp eq i32 %count, 0
  %expected = select i1 %wants_all, i32 %live, i32 %count
  %is_full = icmp uge i32 %here, %expected
  br i1 %is_full, label %release, label %wait
wait:
  call void @emulate.wait()
  %round = load i32, ptr %rounds
  %is_open = icmp ne i32 %round, %own_round
  br i1 %is_open, label %done, label %check
release:
  %counts = load { i32, i32 }, ptr %arrived
  store { i32, i32 } %counts, ptr %result
  store { i32, i32 } zeroinitializer, ptr %arrived
  call i32 @emulate.increase(ptr %rounds, i32 1)
  ; The last to come must not be the first to go on: many reductions read what a higher lane is about to write.
  call void @emulate.pause()
  br label %done
done:
  store i1 true, ptr @emulate.has_progress
  %answer = load { i32, i32 }, ptr %result
  ret { i32, i32 } %answer
}

; Waits for the lanes of %mask that have not ended, and returns them. Each then has all offers in its inbox.
define internal i32 @emulate.meet_warp(i32 %mask, i64 %offer) noinline {
entry:
  %thread = load i32, ptr @emulate.thread
  %warp = lshr i32 %thread, 5
  %first = and i32 %thread, -32
  %own_lane = and i32 %thread, 31
  %own_bit = shl i32 1, %own_lane
  %waiting_lanes = getelementptr i32, ptr @emulate.waiting_lanes, i32 %warp
  %live_lanes = getelementptr i32, ptr @emulate.live_lanes, i32 %warp
  %offers = getelementptr i64, ptr @emulate.offers, i32 %first
  %masks = getelementptr i32, ptr @emulate.masks, i32 %first
  %own_offer = getelementptr i64, ptr %offers, i32 %own_lane
  %own_mask = getelementptr i32, ptr %masks, i32 %own_lane
  store i64 %offer, ptr %own_offer
  store i32 %mask, ptr %own_mask
  call void @emulate.flip_lane(ptr @emulate.waiting_lanes, i32 %thread)
  br label %check
check:
  %live = load i32, ptr %live_lanes
  %named = or i32 %mask, %own_bit
  %members = and i32 %named, %live
  %waiting = load i32, ptr %waiting_lanes
  %present = and i32 %waiting, %members
  %all_wait = icmp eq i32 %present, %members
  br i1 %all_wait, label %compare, label %wait
compare:
  ; A member may be waiting in another operation, for other lanes.
  %their_masks = load <32 x i32>, ptr %masks, align 4
  %one = insertelement <32 x i32> poison, i32 %mask, i32 0
  %wanted = shufflevector <32 x i32> %one, <32 x i32> poison, <32 x i32> zeroinitializer
  %agreements = icmp eq <32 x i32> %their_masks, %wanted
  %agreeing = bitcast <32 x i1> %agreements to i32
  %ready = and i32 %agreeing, %members
  %is_full = icmp eq i32 %ready, %members
  br i1 %is_full, label %deliver, label %wait
wait:
  call void @emulate.wait()
  %still_waiting = load i32, ptr %waiting_lanes
  %own_wait = and i32 %still_waiting, %own_bit
  %is_served = icmp eq i32 %own_wait, 0
  br i1 %is_served, label %done, label %check
deliver:
  %unserved = phi i32 [%members, %compare], [%rest, %deliver]
  %lane = call i32 @llvm.cttz.i32(i32 %unserved, i1 true)
  %member = add i32 %first, %lane
  %inbox = getelementptr [32 x i64], ptr @emulate.inboxes, i32 %member
  call void @llvm.memcpy.p0.p0.i64(ptr %inbox, ptr %offers, i64 256, i1 false)
  %its_members = getelementptr i32, ptr @emulate.members, i32 %member
  store i32 %members, ptr %its_members
  call void @emulate.flip_lane(ptr @emulate.waiting_lanes, i32 %member)
  %below = sub i32 %unserved, 1
  %rest = and i32 %unserved, %below
  %more = icmp ne i32 %rest, 0
  br i1 %more, label %deliver, label %delivered
delivered:
  call void @emulate.pause()
  br label %done
done:
  store i1 true, ptr @emulate.has_progress
  %own_members = getelementptr i32, ptr @emulate.members, i32 %thread
  %answer = load i32, ptr %own_members
  ret i32 %answer
}

define void @emulate.log(i64 %word) noinline {
  %thread = load i32, ptr @emulate.thread
  %log = getelementptr [2 x ptr], ptr @emulate.logs, i32 %thread
  %limit = getelementptr ptr, ptr %log, i32 1
  %cursor = load ptr, ptr %log
  %end = load ptr, ptr %limit
  %has_room = icmp ult ptr %cursor, %end
  br i1 %has_room, label %append, label %done
append:
  store i64 %word, ptr %cursor
  %next = getelementptr i64, ptr %cursor, i32 1
  store ptr %next, ptr %log
  br label %done
done:
  ret void
}

; What a GPU's printf returns: the number of arguments that the format asks for.
define internal i32 @emulate.count_conversions(ptr %format) noinline {
entry:
  br label %next
next:
  %place = phi ptr [%format, %entry], [%following, %next]
  %count = phi i32 [0, %entry], [%new_count, %next]
  %is_open = phi i1 [false, %entry], [%opens, %next]
  %letter = load i8, ptr %place
  %is_percent = icmp eq i8 %letter, 37
  %opens = icmp ugt i1 %is_percent, %is_open
  %converts = icmp ugt i1 %is_open, %is_percent
  %step = zext i1 %converts to i32
  %new_count = add i32 %count, %step
  %following = getelementptr i8, ptr %place, i32 1
  %more = icmp ne i8 %letter, 0
  br i1 %more, label %next, label %done
done:
  ret i32 %count
}

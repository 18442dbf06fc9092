//! Answering one semihosting call.

use std::time::Duration;

use super::output::Output;
use crate::base::{ErrorKind, Failure, Span};
use crate::ops::inspect::may_be_ram;
use crate::program::semihosting::{Answer, Host, WRITE_LIMIT};
use crate::program::testing::Channel;
use crate::session::debugger::{Debugger, Request};

/// A string is read up to the next multiple of this, so that no read crosses the end of a memory.
const STRING_BLOCK: u32 = 256;

/// Lets the core go on, unless the call is an exit. Its code is then returned.
pub async fn serve(
    debugger: &mut Debugger,
    host: &mut Host,
    output: &mut Output,
    request: Request,
    running_for: Duration,
) -> Result<Option<i32>, Failure> {
    let Request { operation, argument, .. } = request;
    let (mut read, mut refusal) = (Vec::new(), None);
    loop {
        let answer = refusal.take().unwrap_or_else(|| host.answer(operation, argument, &read, running_for));
        let outcome = match answer {
            Answer::Exit(code) => return Ok(Some(code)),
            Answer::Needs(span) => memory(debugger, span).await?.map(|bytes| read.push(bytes)).map(|()| None),
            Answer::PrintString(address) => match string_at(debugger, address, WRITE_LIMIT).await? {
                Ok(text) => {
                    output.add(Channel::Semihosting, &text).await;
                    Ok(Some(operation))
                }
                Err(span) => Err(span),
            },
            Answer::Return { value, prints, writes } => {
                carry_out(debugger, output, prints, writes).await?.map(|()| Some(value))
            }
        };
        match outcome {
            Ok(Some(result)) => return debugger.answer(request, result).await.map(|()| None),
            Ok(None) => {}
            Err(span) => refusal = Some(host.refuse_address(operation, span)),
        }
    }
}

/// The inner error is the span that is no memory.
type Access<T> = Result<Result<T, Span>, Failure>;

async fn carry_out(
    debugger: &mut Debugger,
    output: &mut Output,
    prints: Option<Span>,
    writes: Vec<(u32, Vec<u8>)>,
) -> Access<()> {
    if let Some(span) = prints {
        match memory(debugger, span).await? {
            Ok(text) => output.add(Channel::Semihosting, &text).await,
            Err(span) => return Ok(Err(span)),
        }
    }
    for (address, bytes) in writes.into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
        let span = Span::new(address, bytes.len() as u32);
        if !may_be_ram(span) || memory(debugger, span).await?.is_err() {
            return Ok(Err(span));
        }
        debugger.fill(address, &bytes).await?;
    }
    Ok(Ok(()))
}

async fn memory(debugger: &mut Debugger, span: Span) -> Access<Vec<u8>> {
    if span.end() > u64::from(u32::MAX) {
        return Ok(Err(span));
    }
    match debugger.unaligned(span).await {
        Err(Failure { kind: ErrorKind::ReadFailed | ErrorKind::ReadRefused | ErrorKind::NoSvd, .. }) => Ok(Err(span)),
        outcome => outcome.map(Ok),
    }
}

/// The bytes before a NUL, up to about `limit`.
pub async fn string_at(debugger: &mut Debugger, address: u32, limit: u32) -> Access<Vec<u8>> {
    let mut text = Vec::new();
    while text.len() < limit as usize {
        let at = address.wrapping_add(text.len() as u32);
        let block = match memory(debugger, Span::new(at, STRING_BLOCK - at % STRING_BLOCK)).await? {
            Ok(block) => block,
            Err(span) => return Ok(Err(span)),
        };
        let end = memchr::memchr(0, &block);
        text.extend(&block[..end.unwrap_or(block.len())]);
        if end.is_some() || block.is_empty() {
            break;
        }
    }
    Ok(Ok(text))
}

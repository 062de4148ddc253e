//! A proxy on loopback that notes the verbs that pass, and loses what it is told to.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use leaseq_io::resp::RequestDecoder;
use parking_lot::Mutex;

pub(crate) enum Fault {
    /// The server never gets the request, and the connection is cut.
    LoseRequest,
    /// The server answers, this runs, and the connection is cut in place of the answer.
    LoseReply(Box<dyn FnOnce() + Send>),
    /// The server never gets the request, and the connection stays.
    Swallow,
}

pub(crate) struct Proxy {
    pub(crate) addr: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    verbs: Vec<String>,
    /// Each strikes once, at the next request with its verb.
    faults: Vec<(&'static str, Fault)>,
    clients: Vec<TcpStream>,
    refusals: usize,
    is_stopped: bool,
}

type Doom = Arc<Mutex<Option<Box<dyn FnOnce() + Send>>>>;

impl Proxy {
    pub(crate) fn start(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { addr: listener.local_addr().unwrap(), state: Arc::default() };
        let state = proxy.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                let mut locked = state.lock();
                match locked.refusals {
                    _ if locked.is_stopped => return,
                    0 => locked.clients.push(link(client, server, state.clone())),
                    _ => locked.refusals -= 1,
                }
            }
        });
        proxy
    }

    pub(crate) fn plan(&self, verb: &'static str, fault: Fault) {
        self.state.lock().faults.push((verb, fault));
    }

    pub(crate) fn lose_reply(&self, verb: &'static str) {
        self.plan(verb, Fault::LoseReply(Box::new(|| {})));
    }

    /// Cuts every connection, and closes the next `refusals` new ones at once.
    pub(crate) fn cut(&self, refusals: usize) {
        let mut state = self.state.lock();
        state.refusals = refusals;
        state.clients.drain(..).for_each(|client| _ = client.shutdown(Shutdown::Both));
    }

    /// How many requests with this verb clients have sent.
    pub(crate) fn seen(&self, verb: &str) -> usize {
        self.state.lock().verbs.iter().filter(|seen| *seen == verb).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut(0);
        self.state.lock().is_stopped = true;
        TcpStream::connect(self.addr).ok();
    }
}

fn link(client: TcpStream, server: SocketAddr, state: Arc<Mutex<State>>) -> TcpStream {
    let (server, doom) = (TcpStream::connect(server).unwrap(), Doom::default());
    let ends = Arc::new([client.try_clone().unwrap(), server]);
    let cut = |ends: &[TcpStream; 2]| ends.iter().for_each(|end| _ = end.shutdown(Shutdown::Both));
    ends.iter().for_each(|end| end.set_nodelay(true).unwrap());
    let (other_ends, other_doom) = (ends.clone(), doom.clone());
    thread::spawn(move || {
        pass_requests(&ends, &state, &doom);
        cut(&ends);
    });
    thread::spawn(move || {
        pass_replies(&other_ends, &other_doom);
        cut(&other_ends);
    });
    client
}

fn pass_requests(
    [client, server]: &[TcpStream; 2],
    state: &Mutex<State>,
    doom: &Doom,
) -> Option<()> {
    let mut requests = RequestDecoder::new(1 << 20, 1 << 26);
    loop {
        requests.feed(&read(client)?);
        while let Some(request) = requests.decode().unwrap() {
            let verb = String::from_utf8_lossy(request.get(0)?).into_owned();
            let mut state = state.lock();
            let planned = state.faults.iter().position(|fault| fault.0 == verb);
            state.verbs.push(verb);
            match planned.map(|index| state.faults.remove(index).1) {
                Some(Fault::LoseRequest) => return None,
                Some(Fault::Swallow) => continue,
                Some(Fault::LoseReply(meanwhile)) => *doom.lock() = Some(meanwhile),
                None => {}
            }
            drop(state);
            (&*server).write_all(request.as_bytes()).ok()?;
        }
    }
}

fn pass_replies([client, server]: &[TcpStream; 2], doom: &Doom) -> Option<()> {
    loop {
        let bytes = read(server)?;
        if let Some(meanwhile) = doom.lock().take() {
            meanwhile();
            return None;
        }
        (&*client).write_all(&bytes).ok()?;
    }
}

fn read(mut from: &TcpStream) -> Option<Vec<u8>> {
    let mut buffer = [0; 16 << 10];
    from.read(&mut buffer).ok().filter(|&count| count > 0).map(|count| buffer[..count].to_vec())
}
